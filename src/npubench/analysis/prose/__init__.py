"""What the report and the terminal say, in sentences computed from the rows."""
