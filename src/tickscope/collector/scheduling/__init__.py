"""Follows the scheduler, and makes rows of what it does with the threads of a recording."""
