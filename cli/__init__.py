"""The textclf command line: each command parses, calls the library and prints."""
