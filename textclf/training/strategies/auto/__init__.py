"""Tries several recipes within a time budget, and blends those that help."""
