"""Finds the broken tasks of a dataset, with no model."""
