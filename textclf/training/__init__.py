"""The training loop and everything around a run."""
