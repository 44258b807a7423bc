"""The `tickscope` command: one module for each subcommand."""
