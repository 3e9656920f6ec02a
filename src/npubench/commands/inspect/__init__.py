"""`npubench inspect`: a model in numbers, without running it."""
