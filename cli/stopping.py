"""Ends a command on Ctrl-C or SIGTERM, even while it is in native code."""

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# How long a native call is given to return.
_GRACE_SECONDS = 3.0


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Training and serving set handlers of their own, and then take the time that they need."""
    handled = threading.Event()

    def stop(number: int, _: object) -> None:
        """End by an exception, so that half-written files are removed on the way out."""
        handled.set()
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    def end_if_unhandled() -> None:
        """Python runs a handler only between native calls, but writes the signal's number to the socket at once."""
        with receiver:
            while received := receiver.recv(1):
                if signal.getsignal(received[0]) is stop and not handled.wait(_GRACE_SECONDS):
                    os._exit(128 + received[0])

    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    threading.Thread(target=end_if_unhandled, daemon=True).start()
    with sender, ExitStack() as undo:
        undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(sender.fileno()))
        undo.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, stop))
        # A shell's background job ignores Ctrl-C, and goes on doing so.
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            undo.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, stop))
        yield
