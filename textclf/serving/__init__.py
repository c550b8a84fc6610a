"""The HTTP service of `textclf serve`."""
