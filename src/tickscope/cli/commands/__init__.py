"""One module for each subcommand. Its docstring is its help."""
