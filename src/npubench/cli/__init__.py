"""The `npubench` command. Nothing imports this package."""
