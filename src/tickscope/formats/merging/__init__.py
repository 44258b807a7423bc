"""Copying parts of traces into one, for `convert`."""
