"""The `.tracy` file, versions 0.9.0 to 0.14.0."""
