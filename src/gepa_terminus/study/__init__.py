"""The study: a folder that keeps every trial, and the checkpoint of a search."""
