"""The flight recorder: a trace that holds only the recent past, and saves it on a trigger."""
