"""Chooses and prepares the device that runs a network."""
