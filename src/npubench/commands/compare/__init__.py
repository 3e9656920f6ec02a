"""Two result folders side by side. Only their published files are read."""
