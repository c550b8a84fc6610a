"""One module for each command: it parses its flags, calls the library and prints."""
