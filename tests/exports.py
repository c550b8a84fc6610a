"""Exports a model, and checks it on a list of texts."""

from textclf.data.examples import Examples
from textclf.data.rows import Rows
from textclf.export import exporting


def export(folder, form, out, texts=None, overwrite=False):
    return exporting.export(folder, form, out, texts and Examples.unlabelled(Rows(texts), "the texts"), overwrite)
