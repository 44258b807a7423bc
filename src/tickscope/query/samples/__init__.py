"""Sampled stacks: their sums, and the views made of those."""
