"""Helpers that know nothing of searches or harnesses."""
