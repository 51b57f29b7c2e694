"""All that knows the Docker engine: its faults, and what a run leaves on it."""
