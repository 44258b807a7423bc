"""Tasks and fibers: their lanes, their turns and their cost."""
