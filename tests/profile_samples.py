# ruff: noqa: E501  (samples keep their real line lengths)
"""Small files in other tools' formats."""

HEADER = (
    "Msg Timestamp,Message,Time,Unit of Measurement,Timing Source,Event Level,Event Identifier\n"
)


def qnn_run(us, convert, threads=4):
    return f"""\
0,BACKEND,{threads},COUNT,BACKEND,ROOT,Number of HVX threads used
0,NODE,10,CYCLES,BACKEND,SUB-EVENT,Input OpId_2 (cycles)
0,NODE,{convert},CYCLES,BACKEND,SUB-EVENT,x_QuantizeLinear_token_1_2:OpId_3 (cycles)
UNKNOWN,NODE,30,CYCLES,BACKEND,SUB-EVENT,/quant/é,"b"/Conv_quant:OpId_16 (cycles)
0,EXECUTE,{us},US,BACKEND,ROOT,QNN (execute) time
"""


COMPILE = """\
0,FINALIZE,5000,US,BACKEND,ROOT,QNN (finalize) time
0,UNKNOWN,999,US,BACKEND,SUB-EVENT,Graph Optimizations
"""
QNN = HEADER + COMPILE + qnn_run(90_000, 9000) + qnn_run(2000, 60) + qnn_run(4000, 60)
VIEWER = """\
Log File Created: Mon
Backend version: 2.40
Time Scale: 1e-06

Msg Timestamp, Message, Time, Unit of Measurement, Timing Source, Event Level, Event Identifier
1, INIT, text, US, NETRUN, ROOT, null
2, EXECUTE, 3300, US, NETRUN, ROOT, Graph 0: g
2, EXECUTE, 25, CYCLES, BACKEND, SUB-EVENT, Output OpId_3 (cycles)
2, EXECUTE, 75, CYCLES, BACKEND, SUB-EVENT, _Softmax:OpId_127 (cycles)
2, EXECUTE, 70, CYCLES, BACKEND, SUB-SUB-EVENT, inner:OpId_127 (cycles)
2, EXECUTE, 3000, US, BACKEND, ROOT, QNN (execute) time
3, EXECUTE IPS, , INF/SEC, NETRUN, ROOT, numInferences
"""
VELA_SUMMARY = """\
experiment,network,accelerator_configuration,system_config,inference_time,nn_macs,nn_tops,cycles_npu,cycles_total
default,net,Ethos_U55_256,High_End,0.0125,1000,nan,600.0,1000.0
"""
VELA_LAYERS = """\
Original Operator,NNG Operator,Target,Op Cycles,Network% (cycles),NPU,MAC Count,Name
Conv2D,Conv2DBias,NPU,750.0,75,700,5000,first;second
Quantize,AvgPool,NPU,250.0,25,100,0,rescale
ArgMax,ArgMax,CPU,0,0,0,0,last
"""
OLD_VELA_LAYERS = """\
TFLite_operator,NNG Operator,SRAM Usage,Peak%,Op Cycles,Network%,NPU,MAC Count,Network%,Util%,Name
CONV_2D,Conv2DBias,100,50,200.0,100,200,1000,100,40,conv
"""
VELA_CONSOLE = """\
Network summary for net
Accelerator configuration               Ethos_U85_256
CPU operators = 0 (0.0%)
NPU operators = 7 (100.0%)
Neural network macs                        3456000 MACs/batch
Batch Inference time                71.80 ms,   13.93 inferences/s (batch size 1)
"""
LOGCAT = """\
12-25 10:00:00.1  77  77 I tflite  : Initialized TensorFlow Lite runtime.
12-25 10:00:00.2  77  77 I tflite  : TfLiteQnnDelegate delegate: 10 nodes delegated out of 13 nodes with 2 partitions.
12-25 10:00:00.3  77  77 I tflite  : Replacing 10 out of 13 node(s) with delegate (TfLiteQnnDelegate) node, yielding 3 partitions.
12-25 10:00:00.4  77  77 I tflite  : Replacing 3 out of 5 node(s) with delegate (TfLiteXNNPackDelegate) node
INFO: count=50 first=9 curr=9 min=8 max=9 avg=8 std=1
INFO: Inference timings in us: Init: 9, First inference: 9, Warmup (avg): 9, Inference (avg): 1.5e+04
"""
REFUSED = "TfLiteQnnDelegate delegate: 0 nodes delegated out of 31 nodes with 0 partitions.\n"
VIEWER_TEXT = """\
Finalize Stats:
Graph 0 (encoder):
    NetRun:  900000 us
    Backend (QNN (finalize) time): 899000 us

Execute Stats (Average):
Total Inference Time:
Graph 0 (encoder):
    NetRun:  2600 us
    Backend (Number of HVX threads used): 4 count
    Backend (Accelerator (execute) time (cycles)): 400 cycles
        Input OpId_2 (cycles): 100 cycles
        /block/Conv:OpId_27 (cycles) : 300 cycles
    Backend (Accelerator (execute) time): 2000 us
    Backend (QNN (execute) time): 2500 us

Execute Stats (Max):
Graph 0 (encoder):
    NetRun:  7000 us
    Backend (QNN (execute) time): 6900 us
"""
QHAS = """\
{"header": {"artifact_type": "QHAS"}, "data": {
"htp_overall_summary": {"data": [{"time_us": 2500, "qnn_nodes": 2, "total_dram_read": 4000, "peak_vtcm_alloc": 512,
  "htp_resources": {"data": [{"type": "HMX", "utilization": 80}, {"type": "HVX", "utilization": 10}, {"type": "HVX", "utilization": 30}]}}]},
"qnn_op_instances_nodes": {"data": [
  {"qnn_op": "conv", "qnn_op_type": "Conv2d", "cycles": 10, "num_dominant_path_cycles_htp_0": 600, "percent_dominant_path_cycles_htp_0": 60},
  {"qnn_op": "", "qnn_op_type": "Dequantize", "cycles": 90, "num_dominant_path_cycles_htp_0": 400, "percent_dominant_path_cycles_htp_0": 40}]}}}
"""
PERF_TEST = """\
First inference time cost: 70 ms
Total inference requests: 8
Average inference time cost total: 12.5 ms
"""
TENGINE = (
    "loop_counts: 10\n  squeezenet_v1.1  min =   89.81 ms   max =   93.23 ms   avg =   90.62 ms\n"
)
NCNN = "loop_count = 4\n a  min =    1.00  max =    3.00  avg =    2.00\n b  min = 4.00  max = 6.00  avg = 5.00\n"
