"""What the scheduler did with threads and CPUs."""
