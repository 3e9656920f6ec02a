"""Networks with the graphs that Qualcomm measured, and random weights. These need PyTorch."""
