"""The layers that turn a sequence of vectors into one."""
