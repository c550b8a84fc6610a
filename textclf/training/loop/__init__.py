"""The training loop: steps that can be retried, resumed, and shared among devices."""
