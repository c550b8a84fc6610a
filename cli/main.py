"""The entry point. It imports next to nothing until Ctrl-C is taken care of."""

import os
import signal


def main() -> None:
    earlier = signal.getsignal(signal.SIGINT)
    if earlier is signal.default_int_handler:
        # Nothing is there to clean up yet, and an interrupted import may raise anything.
        signal.signal(signal.SIGINT, lambda *_: os._exit(130))
    from .app import run
    from .stopping import stopping_on_signals

    try:
        signal.signal(signal.SIGINT, earlier)
        with stopping_on_signals():
            run()
    except KeyboardInterrupt:
        raise SystemExit(130) from None
