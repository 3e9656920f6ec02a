"""Code that drives one runtime or compiler, behind the protocol in `backend.py`."""
