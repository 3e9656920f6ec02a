"""`npubench doctor`: try a tiny model on every backend."""
