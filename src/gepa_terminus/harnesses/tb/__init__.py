"""Terminal-Bench 1, through its `tb run` command."""
