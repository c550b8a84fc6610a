"""Reads files, as people save them, into a Corpus."""

from textclf.readers.corpus import Corpus, Layout, Skipped, Text, text_part
from textclf.readers.labels.keys import label_key

__all__ = ["Corpus", "Layout", "Skipped", "Text", "label_key", "text_part"]
