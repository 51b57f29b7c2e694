"""The `tb` program, repaired for Python 3.14."""

from terminal_bench.cli.tb import datasets, runs
from terminal_bench.cli.tb.main import app

# Each module has a command named `list`, which hides the builtin from the module's deferred annotations.
# typer already holds the commands, so their names can go.
del datasets.list, runs.list

__all__ = ["app"]
