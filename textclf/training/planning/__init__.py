"""Checks and splits the data, and finds what a run starts from, before TensorFlow is imported."""
