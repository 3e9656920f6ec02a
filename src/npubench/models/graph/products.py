"""Which operator types are convolutions or matrix products, under any runtime's name for them."""

import re

_PRODUCT = re.compile(r"Conv(?!ert)|MatMul|Gemm|FullyConnected|Attention|Einsum|LSTM|GRU|RNN|MoE")


def is_product(op_type: str) -> bool:
    return _PRODUCT.search(op_type) is not None
