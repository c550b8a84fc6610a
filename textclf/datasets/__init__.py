"""One interface to rows of texts and labels, whether they are in memory or in the cache on disk."""
