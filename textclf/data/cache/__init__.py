"""Data too large for memory: it is read once into a cache on disk, and used from there."""
