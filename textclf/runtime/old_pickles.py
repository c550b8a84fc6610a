"""Opens the pickles of format version 1, which hold textclf's own objects under their module paths of that time.

Later pickles hold the files of a model folder, so nothing needs to be added here when more code moves.
"""

import sys
from types import ModuleType
from typing import Any

from textclf.runtime.abstention import PrecisionCurve
from textclf.runtime.scorer import Scorer, ScorerState
from textclf.runtime.stored_model import Member, StoredModel
from textclf.settings import MachineSettings, Settings
from textclf.text.ngrams import NgramHasher
from textclf.text.novelty import NoveltyDetector
from textclf.text.truncation import Truncation

_OLD_NAMES = {
    "textclf.runtime.abstention.Claims": PrecisionCurve,
    "textclf.text.cutting.Cutting": Truncation,
    "textclf.text.familiarity.Familiarity": NoveltyDetector,
}
# Unpickling imports `Predictor` or `TextClassifier`, and so this module, before it looks for what they hold.
for _path, _class in _OLD_NAMES.items():
    _module, _, _name = _path.rpartition(".")
    setattr(sys.modules.setdefault(_module, ModuleType(_module)), _name, _class)


def upgrade_predictor(state: dict[str, Any]) -> dict[str, Any]:
    """The state of a pickled `Predictor` in today's form."""
    if "_stored" not in state:
        return state
    state = dict(state)
    old_machine = vars(state.pop("_machine"))
    machine = MachineSettings(**{key: old_machine[key] for key in old_machine.keys() & MachineSettings.model_fields})
    del state["_engines"], state["_in_keras"]
    scorer = Scorer(_model(state.pop("_stored")), machine, builder=state.pop("_builder"))
    return {**state, "_scorer": scorer.get_state()}


def upgrade_classifier(state: dict[str, Any]) -> dict[str, Any]:
    """The state of a pickled `TextClassifier` in today's form."""
    if "_predictor" not in state:
        return state
    state = dict(state)
    scorer: ScorerState = state.pop("_predictor").__getstate__()["_scorer"]
    return {**state, "_scorer": scorer}


def _model(old: StoredModel) -> StoredModel:
    """Unpickling calls no constructor, so `old` and its parts are today's classes with the old attributes."""
    fields = dict(vars(old))
    fields["novelty_detector"], fields["precision_curve"] = fields.pop("familiarity"), fields.pop("claims")
    fields["settings"], fields["members"] = (
        Settings.from_stored(vars(old.settings)),
        [_member(item) for item in old.members],
    )
    return StoredModel(**fields)


def _member(old: Member) -> Member:
    tokenizer = old.tokenizer
    if isinstance(tokenizer, NgramHasher):
        tokenizer = NgramHasher.from_definition(tokenizer.definition, Truncation.of(old.settings), tokenizer.paired)
    return Member(**{**vars(old), "settings": Settings.from_stored(vars(old.settings)), "tokenizer": tokenizer})
