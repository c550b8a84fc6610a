"""Says what to install for a feature whose libraries are missing, as most are in `textclf-slim`."""

from importlib.util import find_spec

from textclf.errors import MissingLibraryError

SLIM_ADVICE = (
    "To predict without TensorFlow, give the model folder to textclf.Predictor or textclf serve in the slim install: "
    "pip install ./slim"
)
_TRAINING_LIBRARIES = ("tensorflow", "keras", "sklearn")


def require_full_install(feature: str, libraries: tuple[str, ...] = _TRAINING_LIBRARIES) -> None:
    if missing := [name for name in libraries if find_spec(name) is None]:
        raise MissingLibraryError(
            f"{feature} needs {missing[0]}, which is not installed. textclf-slim only predicts, evaluates, inspects "
            "and serves. For the whole toolkit, run this in textclf's source folder: pip install ."
        )


def extra_advice(extra: str) -> str:
    """How to add an extra, without turning a slim install into a full one."""
    folder = "." if find_spec("tensorflow") else "./slim"
    return f'In textclf\'s source folder, run: pip install "{folder}[{extra}]"'
