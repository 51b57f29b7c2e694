"""Benchmarks: `make bench`. docs/performance.md explains them."""
