# Three Snapdragon generations and four Ethos-U sizes on the same networks. Needs the ethos extra.
# No time here is measured. The two vendors' compilers give estimates, each in its own way, and
# Qualcomm's gives predicted times for twelve Snapdragons too.
name: chips

sweeps:
  - workload: [squeezenet_v1_1, mobilenet_v1, mobilenet_v2, resnet18]
    # Integers at the inputs and outputs too, so that every chip does the same work.
    schemes: [u8_io]

devices:
  # Qualcomm's compiler has a cost model only for some chips. These are three that it has.
  - {name: qualcomm, backend: qnn, chip: [sa8540, x_elite, sa8797]}
  - name: arm
    backend: vela
    chip: [ethos-u55-128, ethos-u65-256, ethos-u85-256, ethos-u85-2048]
