"""The 14 networks of Tengine's benchmark (OAID/Tengine), with its layer sizes and seeded weights.

BatchNorm is folded and Dropout is left out. Classifiers end at their logits: with untrained
weights a softmax would leave one value to judge accuracy by.
"""
