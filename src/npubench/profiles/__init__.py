"""Readers of other tools' profiles."""
