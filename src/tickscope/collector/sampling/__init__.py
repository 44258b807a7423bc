"""Runs the samplers on the processes of a recording, and makes rows of what they see."""
