"""The words of findings: a table for each topic, and catalog.py, which fills them in."""
