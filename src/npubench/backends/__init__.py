"""Code that drives one runtime or compiler, behind the records in `backend.py`."""
