"""A study on a real harness, put through a bad night. Only the model is scripted. See docs/reliability.md."""
