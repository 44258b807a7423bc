"""One module for each kind of event, other than zones, that the intake turns into rows."""
