"""The errors that textclf raises. A message gives the place, the cause and the remedy."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

# Not a context variable, which the threads that a command starts would not inherit.
_as_flags = False


def option(name: str, value: object = None) -> str:
    """The keyword `name`, with any value, as the user would type it: `format='csv'`, or `--format csv` in a command."""
    if not _as_flags:
        return f"{name}=" if value is None else f"{name}={value!r}"
    flag = name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return f"--no-{flag}" if value is False else f"--{flag}"
    if isinstance(value, list):
        return " ".join(option(name, item) for item in value)
    is_one_word = re.fullmatch(r"[\w/][\w,./:-]*", str(value))
    return f"--{flag} {value}" if is_one_word else f"--{flag} {str(value)!r}"


@contextmanager
def options_as_flags() -> Iterator[None]:
    """Within this block, messages are written for a user of the command line."""
    global _as_flags
    earlier, _as_flags = _as_flags, True
    try:
        yield
    finally:
        _as_flags = earlier


class TextclfError(Exception):
    """The base of every error that textclf raises on purpose."""


class InputError(TextclfError, ValueError):
    """Data, a setting or a path cannot be used as given. The command line exits with status 2."""


class SettingsError(InputError):
    """A recipe or setting is unknown or out of range."""


class DownloadError(SettingsError):
    """A checkpoint could not be fetched from the hub."""


class OfflineError(DownloadError):
    """A checkpoint is not in the cache, and there is no network, or its use is turned off."""


class ModelFolderError(InputError):
    """A model folder is missing, damaged, foreign, in use, or from a newer release."""


class MissingLibraryError(InputError, ImportError):
    """A feature needs a library that this install leaves out."""


class TrainingError(TextclfError, RuntimeError):
    """A run started and could not finish. The command line exits with status 1."""


class WorkerError(TrainingError):
    """Another worker of the run failed, or is missing."""


class ServerError(TextclfError, RuntimeError):
    """An LLM's server cannot be reached, or keeps failing. The answers that it gave are kept."""


class DeviceError(TextclfError, RuntimeError):
    """A device cannot do the work, and no fallback is left."""


class WriteError(TextclfError, OSError):
    """A file could not be written. Whatever was there before is unchanged."""
