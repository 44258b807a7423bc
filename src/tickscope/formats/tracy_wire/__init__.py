"""Tracy's network protocol. The client is the profiled program, and listens."""
