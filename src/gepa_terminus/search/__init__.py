"""`optimize` and `compare`: which trials to pay for, and what they show."""
