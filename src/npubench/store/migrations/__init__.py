"""Open what earlier releases stored. No other code knows an earlier form."""
