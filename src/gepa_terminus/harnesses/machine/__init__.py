"""The Docker engine and the disks: their faults, and what a run leaves on them."""
