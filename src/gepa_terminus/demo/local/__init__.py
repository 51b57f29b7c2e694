"""The demo with a real model that needs no key. It needs the `local` extra."""
