"""The array operations that several layers share."""
