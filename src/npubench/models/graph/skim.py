"""Parse an ONNX file without reading its weights.

The protobuf library can only parse a message whole. So the large parts are walked here, at the
level of the wire format, and each large tensor becomes a reference to its bytes in the same file.
"""

import contextlib
import mmap
from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

# Smaller tensors stay in the graph: shape inference reads them.
INLINE_BYTES = 1024
# How deep protobuf lets messages nest, in Python and in ONNX Runtime alike.
MOST_LEVELS = 100

# From onnx.proto: the fields that lead from a model to its tensors.
_CHILDREN = {
    "model": {7: "graph"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 11: "graph"},
    "tensor": {},
}
_RAW_DATA, _FLOAT_DATA = 9, 4
_LENGTH_DELIMITED = 2


def skim(path: Path) -> onnx.ModelProto:
    """Raises DecodeError if the file is cut short, nested too deeply, or no protobuf message."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return onnx.ModelProto.FromString(_without_weights(data, 0, len(data), "model", path.name))


def is_too_deep(path: Path) -> bool:
    """Whether its messages nest beyond MOST_LEVELS. Protobuf reports that as it does damage."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        pending = [(onnx.ModelProto.DESCRIPTOR, 0, len(data), 0)]
        with contextlib.suppress(DecodeError):
            while pending:
                message, start, end, level = pending.pop()
                if level > MOST_LEVELS:
                    return True
                for number, _, body, stop in _fields(data, start, end):
                    if (field := message.fields_by_number.get(number)) and field.message_type:
                        pending.append((field.message_type, body, stop, level + 1))
    return False


def refer(tensor: onnx.TensorProto, location: str, offset: int, length: int) -> None:
    """Make a tensor point at bytes in a file."""
    tensor.ClearField("raw_data")
    del tensor.external_data[:]
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))


def _without_weights(
    data: mmap.mmap, start: int, end: int, kind: str, location: str, level: int = 0
) -> bytes:
    chunks = []
    reference = onnx.TensorProto()
    for number, head, body, stop in _fields(data, start, end):
        # A reference is one level below its tensor, so a tensor on the last level stays whole.
        large = stop - body > INLINE_BYTES and level < MOST_LEVELS
        # Packed floats have the same bytes as raw data.
        if large and kind == "tensor" and number in (_RAW_DATA, _FLOAT_DATA):
            refer(reference, location, body, stop - body)
        elif large and number in _CHILDREN[kind]:
            child = _without_weights(data, body, stop, _CHILDREN[kind][number], location, level + 1)
            chunks += [_encode(number << 3 | _LENGTH_DELIMITED), _encode(len(child)), child]
        else:
            chunks.append(data[head:stop])
    # The reference comes last, to override a `data_location` that the tensor spells out.
    return b"".join([*chunks, reference.SerializeToString()])


def _fields(data: mmap.mmap, position: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Each field's number, and where its tag starts, its payload starts, and it ends."""
    while position < end:
        head = position
        tag, body = _decode(data, position, end)
        match tag & 7:
            case 0:
                position = _decode(data, body, end)[1]
            case 1:
                position = body + 8
            case 2:
                length, body = _decode(data, body, end)
                position = body + length
            case 5:
                position = body + 4
            case _:
                raise DecodeError("unknown wire type")
        if position > end:
            raise DecodeError("a field runs past the end")
        yield tag >> 3, head, body, position


def _decode(data: mmap.mmap, start: int, end: int) -> tuple[int, int]:
    value = 0
    for position in range(start, min(start + 10, end)):
        value |= (data[position] & 0x7F) << 7 * (position - start)
        if data[position] < 0x80:
            return value, position + 1
    raise DecodeError("a number runs past the end")


def _encode(value: int) -> bytes:
    digits = bytearray()
    while value >= 0x80:
        digits.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*digits, value])
