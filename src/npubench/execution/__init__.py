"""Start and supervise workers, on this machine or over ssh."""
