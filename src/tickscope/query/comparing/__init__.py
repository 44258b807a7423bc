"""What changed between two sets of runs, and whether that is more than noise."""
