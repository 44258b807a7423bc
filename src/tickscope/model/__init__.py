"""What all layers agree on: tables, problems, errors, options and the control channel."""
