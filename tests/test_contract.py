"""Every kind of model gives the same answers on every route, or is refused there with the reason."""

import pytest

import textclf

from model_kinds import KINDS, fitted
from model_routes import ROUTES, Case

pytestmark = pytest.mark.slow

# A SavedModel is traced from the same code as the ONNX graph, and takes ten seconds. The others are stress tests.
USUAL_SAVED_MODELS = ("cnn", "ngram", "frozen", "columns", "fallback", "multi-label recall")


@pytest.fixture
def case(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TEXTCLF_CACHE", str(tmp_path / "cache"))
    classifier = fitted(request.param)
    classifier.save("model")
    return Case(KINDS[request.param], classifier, tmp_path)


@pytest.mark.parametrize("case", KINDS, indirect=True)
def test_the_model_has_learned_and_its_decision_matters(case):
    assert case.accuracy > 0.45
    records = [record for record in case.records if "label" in record]
    departures = [record for record in records if record["label"] != record["top"][0]["label"]]
    assert bool(departures) == case.kind.departs
    assert [record for record in records if "reason" in record] == [item for item in departures if item["label"]]


def on_route(kind, route):
    is_costly = route == "savedmodel" and kind not in USUAL_SAVED_MODELS and route not in KINDS[kind].refusals
    return pytest.param(kind, route, marks=[pytest.mark.stress] * is_costly)


@pytest.mark.parametrize(
    ("case", "route"), [on_route(kind, route) for kind in KINDS for route in ROUTES], indirect=["case"]
)
def test_a_route_gives_the_models_answers_or_says_why_it_cannot(case, route):
    if route not in case.kind.refusals:
        ROUTES[route](case)
        return
    with pytest.raises(textclf.InputError, match=case.kind.refusals[route]):
        ROUTES[route](case)
    assert not list(case.folder.glob("export*"))
