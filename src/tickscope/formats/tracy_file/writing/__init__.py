"""The parts of a `.tracy` file, made from a trace. `writer.py` puts them in order."""
