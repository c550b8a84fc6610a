"""Metrics and data checks, computed from labels and probabilities."""
