"""Measures given candidates and tasks: `evaluate`, `compare`, the held-out test and `check_tasks`."""
