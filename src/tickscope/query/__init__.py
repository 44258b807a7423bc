"""Tables and statistics over a trace, in bounded memory."""
