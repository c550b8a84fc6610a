"""Turns texts into batches of token ids."""
