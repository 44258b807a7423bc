"""Plays a growing trace to stock Tracy servers, as if the program were a Tracy client."""
