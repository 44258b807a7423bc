"""Records native programs through their Tracy clients."""
