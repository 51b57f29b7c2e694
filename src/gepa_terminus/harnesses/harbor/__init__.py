"""Terminal-Bench 2 and later, run by Harbor. Only `_child.py` and what it imports may load Harbor itself."""
