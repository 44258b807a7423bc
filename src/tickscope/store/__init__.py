"""Writes, reads and repairs `.tick` files. docs/format.md describes them."""
