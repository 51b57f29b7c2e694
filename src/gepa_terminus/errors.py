"""The errors that end a run, as opposed to faults that cost one trial."""


class HarnessError(RuntimeError):
    """Nothing can be evaluated: a bad key, no credit, no Docker, an unknown task.

    The message names the cause and the cure.
    """
