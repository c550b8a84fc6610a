"""A run of the command line: its folder, its record, and the supervised processes that train."""
