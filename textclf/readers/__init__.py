"""Reads files, as people save them, into a Corpus."""

from textclf.readers.corpus import Corpus, Skipped, Text, text_part
from textclf.readers.label_keys import label_key
from textclf.readers.sources import read

__all__ = ["Corpus", "Skipped", "Text", "label_key", "read", "text_part"]
