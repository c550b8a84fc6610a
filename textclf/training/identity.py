"""Digests of what shapes a run's result, by which a resumed run says what differs."""

import hashlib
import json
from typing import Any

import numpy as np

from textclf.settings import MachineSettings
from textclf.training.start import Start


def digest(*parts: Any) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(part.tobytes() if isinstance(part, np.ndarray) else json.dumps(part).encode())
    return hasher.hexdigest()[:16]


def run_identity(start: Start, data: dict[str, str], **more_settings: Any) -> dict[str, Any]:
    if checkpoint := start.checkpoint:
        data = {**data, "checkpoint": digest(checkpoint.tokenizer_definition, checkpoint.architecture)}
    if start.vectors:
        data = {**data, "checkpoint": digest(start.vectors.words, start.vectors.table)}
    settings = {key: value for key, value in start.settings.flat().items() if key not in MachineSettings.model_fields}
    return {"data": data, "settings": settings | more_settings}
