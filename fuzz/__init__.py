"""Fuzzers for the parsers. `python -m fuzz --help` says how to run them."""
