"""The demo: starter tasks, and a scripted stand-in model that needs no key."""
