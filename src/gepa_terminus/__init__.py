"""Improves a terminal agent on Terminal-Bench, and tells whether it really improved.

`__init__.pyi` lists the public names. A module whose name starts with an underscore is private.
"""

import lazy_loader

# Each name is imported on first use, since the agents alone take seconds to load.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
