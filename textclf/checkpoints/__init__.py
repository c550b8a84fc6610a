"""Finds published checkpoints, and reads them into the terms of textclf's encoder."""
