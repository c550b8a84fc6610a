"""Finds the processes that train one model together, and lets them talk. Nothing here imports TensorFlow."""
