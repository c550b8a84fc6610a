"""Finds the bundled sample."""

from importlib import resources
from pathlib import Path


def sample_path(name: str) -> Path:
    return Path(str(resources.files("textclf.sample") / name))
