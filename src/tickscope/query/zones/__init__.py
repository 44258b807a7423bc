"""Zones: one of them, the calls of one site, and the totals of all."""
