"""Hands the user's callbacks back after a run, in a state in which they can be cloned and pickled."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import keras


@contextmanager
def borrowed(callbacks: "Sequence[keras.callbacks.Callback]") -> Iterator[None]:
    """A callback keeps what it has recorded, but not the network, and a stock one not its files and writers."""
    if not callbacks:
        yield
        return
    import keras

    own = [callback for callback in callbacks if isinstance(callback, keras.callbacks.Callback)]
    before = [{name: _shallow_copy(value) for name, value in vars(callback).items()} for callback in own]
    try:
        yield
    finally:
        for callback, earlier in zip(own, before, strict=True):
            # Not the callback's own method: TensorBoard's starts to work on whatever it is given.
            keras.callbacks.Callback.set_model(callback, None)
            if any(kind.__module__.startswith("keras.") for kind in type(callback).__mro__[:-2]):
                left = [name for name, value in vars(callback).items() if not _can_be_pickled(value)]
                vars(callback).update({name: earlier.get(name) for name in left})


def _shallow_copy(value: object) -> object:
    return value.copy() if isinstance(value, dict | list) else value


def _can_be_pickled(value: object) -> bool:
    try:
        pickle.dumps(value)
    except (TypeError, AttributeError, ValueError, RuntimeError, pickle.PicklingError):
        return False
    return True
