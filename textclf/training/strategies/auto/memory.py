"""Gives back what earlier candidates no longer need, so that a search's peak is that of its largest candidate."""

from collections.abc import Iterable

from textclf.devices.memory import return_freed_memory
from textclf.model.engines.onnx import OnnxEngine
from textclf.training.strategies.auto.trial import Trial


def release_memory(trials: Iterable[Trial]) -> None:
    for engine in (engine for trial in trials for engine in trial.output.engines or ()):
        if isinstance(engine, OnnxEngine):
            engine.close()
    return_freed_memory()
