"""The detached process that drains the recorders and writes the trace."""
