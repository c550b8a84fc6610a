"""Finds the header of a table, and the columns that hold its texts and labels."""
