"""The demo: starter tasks, and a scripted stand-in or a small local model that needs no key."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, submod_attrs={"_run": ["notice_for", "run_demo"]}
)
