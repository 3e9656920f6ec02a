"""From a study file to its cells, and the names of their records."""
