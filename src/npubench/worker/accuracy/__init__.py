"""How wrong a model's answers are, and why."""
