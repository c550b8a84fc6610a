"""Reads files, as people save them, into a Corpus."""

from textclf.readers.corpus import Corpus, Layout, Skipped, Text, text_part
from textclf.readers.labels.keys import label_key
from textclf.readers.read import read

__all__ = ["Corpus", "Layout", "Skipped", "Text", "label_key", "read", "text_part"]
