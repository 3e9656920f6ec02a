"""Language models of the Llama family: from a config.json to graphs that generate tokens."""
