"""Checks an installation. Only the probes' child process imports TensorFlow."""
