"""Keeps TensorFlow's start-up messages off the screen, unless something goes wrong."""

import faulthandler
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from textclf.errors import InputError

from .terminal import note

debugging = False

_LINES_REPLAYED = 10


@contextmanager
def hidden() -> Iterator[None]:
    """Catch what native code writes to descriptor 2. Python's own `sys.stderr` still reaches the user.

    No environment variable silences all of it, short of one that also changes the CPU kernels.
    """
    if debugging:
        yield
        return
    python_stderr = sys.stderr
    python_stderr.flush()
    with tempfile.TemporaryFile() as caught, os.fdopen(os.dup(2), "w", 1, python_stderr.encoding) as screen:
        os.dup2(caught.fileno(), 2)
        sys.stderr = screen
        # A native crash would otherwise end the command without a word.
        faulthandler.enable(screen)
        try:
            yield
        except Exception as error:
            caught.seek(0)
            lines = caught.read().decode("utf-8", "replace").splitlines()[-_LINES_REPLAYED:]
            if lines and not isinstance(error, InputError):
                note("\n".join(["TensorFlow's last messages:", *lines]))
            raise
        finally:
            faulthandler.disable()
            os.dup2(screen.fileno(), 2)
            sys.stderr = python_stderr
