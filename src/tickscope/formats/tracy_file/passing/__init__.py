"""One pass over a `.tracy` file, which adds up its zones and can copy it with a few changes.

Nothing goes through a trace or NumPy. So it is quick and small, and a copy keeps even what a trace
has no place for.
"""
