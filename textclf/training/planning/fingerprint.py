"""Digests of all that shapes a run's result, so that a resumed run can say what has changed."""

import hashlib
import json

import numpy as np

from textclf.model.records import Fingerprint
from textclf.settings import MachineSettings
from textclf.support.path_aliases import with_aliases
from textclf.training.planning.initialization import Initialization


def digest(*parts: object) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(part.tobytes() if isinstance(part, np.ndarray) else json.dumps(part).encode())
    return hasher.hexdigest()[:16]


def run_fingerprint(initialization: Initialization, data: dict[str, str], **more_settings: object) -> Fingerprint:
    if checkpoint := initialization.encoder:
        data = {**data, "checkpoint": digest(checkpoint.tokenizer_definition, checkpoint.architecture)}
    if table := initialization.token_table:
        data = {**data, "token table": digest(table.tokenizer_definition, table.table.shape)}
    if initialization.vectors:
        data = {**data, "checkpoint": digest(initialization.vectors.words, initialization.vectors.table)}
    flat = initialization.settings.flat()
    settings = {key: value for key, value in flat.items() if key not in MachineSettings.model_fields}
    return {"data": data, "settings": with_aliases(settings) | more_settings}
