"""Allocations: their lifetimes, and what is held when and by which stacks."""
