"""How `npubench explain` grows with a profile's size.

python benchmarks/explain_scale.py
"""

import json
import tempfile
from pathlib import Path

from command_cost import cost

OPERATORS = 200
_QNN_RUN = "".join(
    f"0,NODE,{1000 + n},CYCLES,BACKEND,SUB-EVENT,/layer{n}/Conv:OpId_{n} (cycles)\n"
    for n in range(OPERATORS)
)
_KERNELS = (
    {"cat": "Node", "name": f"n{n}_kernel_time", "ts": n, "dur": 1, "args": {"op_name": "Conv"}}
    for n in range(OPERATORS)
)
_TRACE_RUN = [*_KERNELS, {"cat": "Session", "name": "model_run", "ts": 0, "dur": 300}]
# Each format's opening, one run, and ending.
FORMATS = {
    "QNN CSV": (
        "Msg Timestamp,Message,Time,Unit of Measurement,Timing Source,Event Level,Event\n",
        _QNN_RUN + "0,EXECUTE,900,US,BACKEND,ROOT,QNN (execute) time\n",
        "",
    ),
    "trace": ("[", "".join(f"{json.dumps(event)},\n" for event in _TRACE_RUN), "{}]"),
    "logcat": (
        "",
        "12-25 10:00:00.000  1234  1234 D Choreographer: a line of no interest\n" * OPERATORS,
        "I tflite  : Replacing 10 out of 13 node(s) with delegate (TfLiteQnnDelegate) node\n",
    ),
}


def main(path: Path) -> None:
    print("format      MB  seconds  peak MB")
    for name, (opening, run, ending) in FORMATS.items():
        for megabytes in (1, 10, 100):
            path.write_text(opening + run * (megabytes * 10**6 // len(run)) + ending)
            seconds, peak = cost("explain", path, "--json")
            print(f"{name:9} {megabytes:4} {seconds:8.2f} {peak:8.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "profile"))
