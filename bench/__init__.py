"""Benchmarks. `docs/performance.md` describes each and holds the results."""
