"""Trials into evidence that a reflection model can learn from."""
