"""Mixed precision: which type a network computes in, and the loss scale that float16 needs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf

from textclf.callbacks.base import StepReport
from textclf.settings import MachineSettings

_FIRST_SCALE, _MAX_SCALE = 2.0**15, 2.0**24
_STEPS_TO_DOUBLE = 1000


def compute_type(settings: MachineSettings) -> str:
    if settings.mixed_precision is not True:
        return settings.mixed_precision or "float32"
    details = [tf.config.experimental.get_device_details(gpu) for gpu in tf.config.get_visible_devices("GPU")]
    return "float16" if any(item.get("compute_capability", (8, 0)) < (8, 0) for item in details) else "bfloat16"


@contextmanager
def computing_in(dtype: str) -> Iterator[None]:
    """Layers made inside compute in `dtype`, and keep float32 weights."""
    earlier = keras.config.dtype_policy()
    keras.config.set_dtype_policy(earlier if dtype == "float32" else f"mixed_{dtype}")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(earlier)


@dataclass
class LossScale:
    """Keeps small float16 gradients from vanishing. An overflow is no fault: the same batch runs at half the scale."""

    value: float = _FIRST_SCALE
    good_steps: int = 0

    def run(self, attempt: Callable[[float], StepReport]) -> StepReport:
        """Try the step at falling scales. One that is not applied even unscaled is a real fault, and is returned."""
        scale = self.value
        while not (result := attempt(scale)).applied:
            if scale <= 1 or not np.isfinite(result.loss):
                return result
            scale /= 2
        self.value, self.good_steps = scale, self.good_steps + 1 if scale == self.value else 0
        if self.good_steps >= _STEPS_TO_DOUBLE:
            self.value, self.good_steps = min(2 * scale, _MAX_SCALE), 0
        return result
