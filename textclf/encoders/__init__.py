"""Runs a pretrained encoder that is not being trained, and chooses among such encoders."""
