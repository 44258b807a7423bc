"""Many traces at once: reading them on many cores or a cluster, and what they say together."""
