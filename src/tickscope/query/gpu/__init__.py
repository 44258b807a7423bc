"""GPU zones: their cost, their delays, and the way to their CPU side."""
