"""Reads the stacks of other processes, without stopping them."""
