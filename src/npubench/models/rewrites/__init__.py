"""Changes to a graph that keep its answer."""
