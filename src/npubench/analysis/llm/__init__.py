"""Language models: their rates, what is to be expected of them, and that in words."""
