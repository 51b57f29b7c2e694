"""Agents that live on the host: a function of the user's, whose commands go to the task's container."""
