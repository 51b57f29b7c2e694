"""Shows a run as it goes: a live panel on a terminal or in a notebook, and plain lines anywhere else."""
