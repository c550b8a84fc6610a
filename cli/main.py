"""The entry point. It imports next to nothing until Ctrl-C is taken care of."""

import os
import signal


def main() -> None:
    earlier = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
    if earlier[0] is signal.default_int_handler:
        # Nothing is there to clean up yet, and an interrupted import may raise anything.
        signal.signal(signal.SIGINT, lambda *_: os._exit(130))
    from .app import run

    try:
        signal.signal(signal.SIGINT, earlier[0])
        signal.signal(signal.SIGTERM, _terminate)
        run()
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    finally:
        signal.signal(signal.SIGTERM, earlier[1])


def _terminate(number: int, _: object) -> None:
    """End by an exception, so that half-written files are removed on the way out."""
    raise SystemExit(128 + number)


def __getattr__(name: str) -> object:
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .app import app

    return app
