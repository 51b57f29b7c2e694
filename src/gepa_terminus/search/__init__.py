"""`optimize` and its strategies."""
