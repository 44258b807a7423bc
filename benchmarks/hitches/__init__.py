"""Programs with a planted cause of slow frames, and steady ones, for `benchmarks/explain.py`."""
