"""Gives back what earlier candidates no longer need, so that a search's peak is that of its largest candidate."""

from collections.abc import Iterable

from textclf.devices.memory import return_freed_memory
from textclf.model.engines.onnx import OnnxEngine
from textclf.training.trainers.output import TrainerOutput


def release_memory(outputs: Iterable[TrainerOutput]) -> None:
    """An engine that is asked again opens its session again."""
    for engine in (engine for output in outputs for engine in output.engines or ()):
        if isinstance(engine, OnnxEngine):
            engine.close()
    return_freed_memory()
