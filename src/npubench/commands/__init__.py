"""The work behind the commands that do more than run a study."""
