"""Builds Keras networks from settings and weights, and runs them."""
