# The 14 networks of Tengine's benchmark, with seeded weights. The NPU's times are predicted too.
name: zoo

sweeps:
  - workload:
      - squeezenet_v1_1
      - mobilenet_v1
      - mobilenet_v2
      - mobilenet_v3
      - shufflenet_v2
      - mobilefacenet
      - resnet18
      - resnet50
      - googlenet
      - inception_v3
      - vgg16
      - mobilenet_ssd
      - retinaface
      - yolov3_tiny
    schemes: [fp32, u8]

devices:
  - {name: cpu, backend: cpu, modes: [all]}
  - name: npu
    backend: qnn
    modes: [burst]
    options: {htp_graph_finalization_optimization_mode: 3}
