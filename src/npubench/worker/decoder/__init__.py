"""The steps of a language model, which runs in a generation loop and not on fixed inputs."""
