"""What runs inside the profiled program. It uses the standard library only, and little of that."""
