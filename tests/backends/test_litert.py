import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("ai_edge_litert")

from helpers import normal, plan_of, run_plan
from small_models import in_scheme, one_input, own_file, small_network

from npubench.backends.catalog import BACKENDS
from npubench.errors import CellError, InputError
from npubench.models.tflite.files import written_file

LITERT = BACKENDS["litert"]
LITE = {"name": "lite", "backend": "litert"}

# An external delegate that takes each TANH and computes nothing. It declares only as much of
# LiteRT's C interface as it uses.
TANH_DELEGATE = """
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct { int size, data[]; } Ints;
typedef struct { Ints *inputs, *outputs; } Node;
typedef struct Context Context;
typedef struct {
    void *init, *release, *prepare;
    int (*invoke)(Context *, Node *);
    void *profiling;
    int32_t code;
    const char *name;
    int version;
    void *external, *async;
    uint64_t in_place;
} Registration;
typedef struct Delegate {
    void *data;
    int (*prepare)(Context *, struct Delegate *);
    void *unused[8];
} Delegate;
struct Context {
    size_t tensor_count;
    int (*plan)(Context *, Ints **);
    void *unused[5];
    int (*node)(Context *, int, Node **, Registration **);
    int (*replace)(Context *, Registration, const Ints *, Delegate *);
};
enum { TANH = 28 };

static int idle(Context *context, Node *node) { return 0; }

static int prepare(Context *context, Delegate *delegate) {
    Ints *plan;
    context->plan(context, &plan);
    Ints *taken = calloc(plan->size + 1, sizeof(int));
    for (int i = 0; i < plan->size; i++) {
        Node *node;
        Registration *kernel;
        context->node(context, plan->data[i], &node, &kernel);
        if (kernel->code == TANH) taken->data[taken->size++] = plan->data[i];
    }
    Registration ours = {.invoke = idle, .name = "Tanh"};
    int status = context->replace(context, ours, taken, delegate);
    free(taken);
    return status;
}

Delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count,
                                        void (*report)(const char *)) {
    if (count != 1 || strcmp(keys[0], "device") || strcmp(values[0], "present")) {
        report("no such device");
        return NULL;
    }
    Delegate *delegate = calloc(1, sizeof *delegate);
    delegate->prepare = prepare;
    return delegate;
}

void tflite_plugin_destroy_delegate(Delegate *delegate) { free(delegate); }
"""


@pytest.fixture(scope="module")
def delegate(tmp_path_factory):
    if sys.platform == "win32" or (compiler := shutil.which("cc")) is None:
        pytest.skip("no C compiler")
    folder = tmp_path_factory.mktemp("delegate")
    (folder / "tanh.c").write_text(TANH_DELEGATE)
    subprocess.run(
        [compiler, "-shared", "-fPIC", "tanh.c", "-o", "libtanh.so"], cwd=folder, check=True
    )
    return str(folder / "libtanh.so")


def three_tanhs():
    body = "a = Tanh(x) b = Tanh(a) m = MatMul(b, w) y = Tanh(m)"
    return one_input(body, (4, 32), w=normal(32, 8))


def target_of(**options):
    return replace(LITERT.validate(None, options), silicon=True)


@pytest.mark.parametrize("scheme", ["fp16", "u8_io"])
def test_xnnpack_takes_a_network_and_the_built_in_kernels_give_the_same(scheme, tmp_path):
    path, graph, feed = in_scheme(small_network(), scheme, tmp_path)
    dtype = graph.tensor("x").dtype
    feed = {
        "x": (feed["x"] if scheme == "fp16" else np.clip(128 + 30 * feed["x"], 0, 255)).astype(
            dtype
        )
    }
    fast, plain = (
        LITERT.examine(target_of(delegate=name), path, graph, tmp_path)
        for name in ("xnnpack", "builtin")
    )
    assert fast.findings().evidence == "compiled"
    (ours,), (theirs,) = fast.run(feed), plain.run(feed)
    assert np.abs(ours.astype(float) - theirs).max() <= (1 if scheme == "u8_io" else 1e-4)
    check = fast.findings()
    assert (check.evidence, check.cpu_ops, check.partitions) == ("measured", 0, 1)
    assert check.precision == ("fp32" if scheme == "fp16" else "int8")
    assert (plain.findings().device_ops, plain.findings().cpu_ops) == (0, check.device_ops)


def test_xnnpack_gets_no_credit_for_16_bits(tmp_path):
    path, graph, _ = in_scheme(small_network(), "a16w8", tmp_path)
    check = LITERT.examine(target_of(), path, graph, tmp_path).findings()
    assert (check.device_ops, check.evidence) == (0, "compiled")
    assert "delegate: builtin" in check.remarks[0]


def test_each_binding_has_its_own_buffers(tmp_path):
    path, _, feed = in_scheme(small_network(), "s8", tmp_path)
    runner = LITERT.load(target_of(), "threads_2", path, feed)
    assert written_file(path, integer_edges=False).exists()
    calls = [runner.bind(), runner.bind()]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda call: [call() for _ in range(20)], calls))
    first, second = (call.__self__ for call in calls)
    assert first is not second
    output = second.get_tensor(second.get_output_details()[0]["index"])
    assert np.array_equal(output, runner.copying()[0])
    assert (runner.threads, runner.device_nodes) == (2, 7)


def test_an_external_delegate_is_credited_with_the_nodes_that_it_took(delegate, tmp_path):
    path, graph, feed = in_scheme(three_tanhs(), "fp32", tmp_path)
    target = target_of(delegate=delegate, device="present")
    check = LITERT.examine(target, path, graph, tmp_path).findings()
    assert [(o.op_type, o.on_cpu) for o in check.operators] == [
        *[("TANH", False)] * 2,
        ("FULLY_CONNECTED", True),
        ("TANH", False),
    ]
    assert check.partitions == 2
    assert LITERT.load(target, "single", path, feed).device_nodes == check.device_nodes == 3


def test_an_emulator_behind_a_delegate_is_not_silicon(delegate, tmp_path):
    real = LITERT.probe(target_of(delegate=delegate, device="present"), tmp_path)
    assert (real.silicon, real.seen[1]) == (True, "libtanh.so, which left an 8-bit ADD")
    target = LITERT.validate(None, {"delegate": delegate, "device": "present", "emulated": "true"})
    assert not LITERT.probe(target, tmp_path).silicon
    path, graph, feed = in_scheme(three_tanhs(), "fp32", tmp_path)
    examination = LITERT.examine(target, path, graph, tmp_path)
    examination.run(feed)
    assert examination.findings().evidence == "emulated"


# LiteRT's own destructor trips over a delegate that never loaded.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_delegate_that_will_not_load_is_unavailable_with_the_cure(delegate, tmp_path):
    for options, words in (
        ({"delegate": delegate, "device": "absent"}, "no such device. Check its options"),
        ({"delegate": str(tmp_path / "missing.so")}, "missing.so won't load: .* Check its path"),
        ({"delegate": np._core._multiarray_umath.__file__}, "no tflite_plugin_create_delegate"),
    ):
        with pytest.raises(CellError, match=words) as caught:
            LITERT.probe(target_of(**options), tmp_path)
        assert caught.value.status == "unavailable"
        assert str(tmp_path.parent) not in str(caught.value)


def test_a_users_file_is_checked_and_timed_as_it_is(tmp_path):
    file = own_file(tmp_path, "mine.tflite", "s8", integer_edges=True)
    plan = plan_of([{"model": str(file)}], [LITE], timing={"rounds": 1, "iterations": 2})
    (row,) = run_plan(plan, timed=True).summary.itertuples()
    assert (row.workload, row.scheme, row.status) == ("mine.tflite", "as_is", "unchecked")
    assert (row.evidence, row.device_ops, row.cpu_ops, row.precision) == ("measured", 5, 0, "int8")
    assert row.macs == 24 * 24 * 16 * 8 * (9 + 1)
    assert row.latency_ms > 0
    assert row.snr_db > 30
    workload = Path("results/store", plan.cells[0].workload)
    assert workload.with_name("model.tflite").read_bytes() == file.read_bytes()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"options": {"delegate": "xnpack"}}, "Did you mean 'xnnpack'"),
        ({"options": {"backend_type": "htp"}}, "unknown option 'backend_type'"),
        ({"chip": "8gen3"}, "option `delegate`"),
    ],
)
def test_mistaken_settings_are_refused(settings, words):
    with pytest.raises(InputError, match=words):
        plan_of([{"workload": "conv"}], [LITE | settings])


def test_a_missing_extra_is_unavailable_with_the_cure(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    with pytest.raises(CellError, match=r'pip install "\.\[litert\]"') as caught:
        LITERT.probe(target_of(), tmp_path)
    assert caught.value.status == "unavailable"
