"""Gets trials run: one pool of slots, retries, and the study that keeps what was paid for."""
