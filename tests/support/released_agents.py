"""The agents of the studies in tests/recorded/e2aa08e/. They hash this file, so it must not change."""

from contextlib import AbstractContextManager

from harbor.agents.nop import NopAgent


class Idle(NopAgent):
    def __init__(self, *args, instruction_prompt_path=None, **kwargs):
        super().__init__(*args, **kwargs)


class Managed(Idle, AbstractContextManager):
    """One of its bases is in the standard library, whose files differ between versions of Python."""

    def __exit__(self, *_):
        return None
