"""Lets `pickle` find the classes that a release pickled under a module path which is gone."""

import sys
from importlib import import_module
from types import ModuleType

_OLD = "model.storage.old_pickles"
# For each old module: its pickled classes, and where each is now.
_MOVED = {
    "classifier": {"TextClassifier": "api.classifier.TextClassifier"},
    "tokenizer": {"Tokenizer": "api.tokenizer.Tokenizer"},
    "runtime.predictor": {"Predictor": "api.predictor.Predictor"},
    "runtime.abstention": {"Abstention": "model.abstention.Abstention", "Claims": f"{_OLD}.Attributes"},
    "runtime.stored_model": {"StoredModel": f"{_OLD}.Attributes", "Member": f"{_OLD}.Attributes"},
    "runtime.tasks": {"SingleLabel": f"{_OLD}.SingleLabelTask", "MultiLabel": f"{_OLD}.MultiLabelTask"},
    "readers.features": {"_TextInRow": f"{_OLD}.TextInRow", "_PairInRow": f"{_OLD}.TextInRow"},
    "text.cutting": {"Cutting": "text.truncation.Truncation"},
    "text.familiarity": {"Familiarity": f"{_OLD}.Attributes"},
}


class _MovedModule(ModuleType):
    """Imports a class only when a pickle asks for it."""

    def __getattr__(self, name: str) -> type:
        if (path := _MOVED.get(self.__name__.removeprefix("textclf."), {}).get(name)) is None:
            raise AttributeError(name)
        module, _, new_name = path.rpartition(".")
        return getattr(import_module(f"textclf.{module}"), new_name)


def register() -> None:
    """Unpickling imports `textclf` before any module within it, so these are in place by then."""
    for name in ("runtime", *_MOVED):
        sys.modules[f"textclf.{name}"] = _MovedModule(f"textclf.{name}")
