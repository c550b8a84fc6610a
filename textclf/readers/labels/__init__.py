"""Parses, names and normalizes labels."""
