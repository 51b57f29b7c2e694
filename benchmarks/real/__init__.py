"""Real harnesses, Docker and the scripted model: our adapter against the reference."""
