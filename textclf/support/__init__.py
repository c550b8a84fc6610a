"""Small parts that know nothing of texts or models."""
