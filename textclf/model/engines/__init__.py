"""Computes logits without TensorFlow."""
