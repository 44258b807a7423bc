"""Timings, beside the peers. See docs/performance.md."""
