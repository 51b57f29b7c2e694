"""Gets trials run: the pool of slots, retries, the throttle and the budget."""
