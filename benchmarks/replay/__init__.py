"""The real gepa engine, pool and search over a simulated harness, on a virtual clock."""
