"""Finds the categories in texts that have no labels."""
