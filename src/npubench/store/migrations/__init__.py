"""Open what earlier releases stored."""
