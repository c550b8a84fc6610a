"""Every kind of model gives the same answers on every route, or is refused there with the reason."""

import pytest

import textclf

from model_kinds import KINDS, fitted
from model_routes import ROUTES, Case

pytestmark = pytest.mark.slow


@pytest.fixture(params=KINDS)
def case(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TEXTCLF_CACHE", str(tmp_path / "cache"))
    classifier = fitted(request.param)
    classifier.save("model")
    return Case(KINDS[request.param], classifier, tmp_path)


def test_the_model_has_learned_and_its_decision_matters(case):
    assert case.accuracy > 0.45
    records = [record for record in case.records if "label" in record]
    departures = [record for record in records if record["label"] != record["top"][0]["label"]]
    assert bool(departures) == case.kind.departs
    assert [record for record in records if "reason" in record] == [item for item in departures if item["label"]]


@pytest.mark.parametrize("route", ROUTES)
def test_a_route_gives_the_models_answers_or_says_why_it_cannot(case, route):
    if route not in case.kind.refusals:
        ROUTES[route](case)
        return
    with pytest.raises(textclf.InputError, match=case.kind.refusals[route]):
        ROUTES[route](case)
    assert not list(case.folder.glob("export*"))
