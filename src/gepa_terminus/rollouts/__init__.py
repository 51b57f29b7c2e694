"""Gets trials run: one pool of slots, retries of ungraded trials, and the study that keeps what was paid for."""
