"""Rows of texts and their labels: from Python or from a file, in memory or in the cache on disk."""
