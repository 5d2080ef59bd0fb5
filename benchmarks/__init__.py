"""Benchmarks. Run them with `python3 scripts/run.py benchmark`."""
