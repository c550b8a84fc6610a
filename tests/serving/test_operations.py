import http.client
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from conftest import make_rows, make_small
from servers import serving

TEXTS = ["tasty soup", "goal match", "laptop wifi"]


def request(server, path, body=None, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response, response.read().decode()


def save_version(folder, version):
    texts, labels = make_rows(60)
    make_small("ngram").fit(texts, [f"{label} {version}" for label in labels]).save(folder)
    return json.loads((folder / "model.json").read_bytes())["checksum"]


def wait_for(server, words):
    assert any(words in line for line in server.stderr)


@pytest.mark.slow
def test_reloads_drop_and_mix_no_answer_and_a_damaged_folder_changes_nothing(tmp_path):
    live, done = tmp_path / "live", threading.Event()
    versions = {save_version(live, 0): 0}

    def client():
        answers = []
        while not (done.is_set() and answers):
            response, body = request(server, "/predict", {"texts": TEXTS})
            answers.append(
                (response.headers["Textclf-Model"], [item["label"] for item in json.loads(body)["predictions"]])
            )
        return answers

    with serving(live, "--reload") as server, ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(client) for _ in range(4)]
        try:
            versions[first := save_version(live, 1)] = 1
            wait_for(server, f"Now serving the model {first[:12]}")
            save_version(tmp_path / "damaged", 2)
            next((tmp_path / "damaged").glob("weights-*")).write_bytes(b"")
            live.rename(tmp_path / "old")
            (tmp_path / "damaged").rename(live)
            wait_for(server, "the old one goes on answering")
            health = json.loads(request(server, "/health")[1])
            assert (health["checksum"], health["reload_failed"]) == (first, True)
            versions[last := save_version(live, 3)] = 3
            wait_for(server, f"Now serving the model {last[:12]}")
            assert "food 3" in request(server, "/predict", {"texts": TEXTS})[1]
        finally:
            done.set()
        for checksum, labels in (answer for item in clients for answer in item.result()):
            assert labels == [f"{label} {versions[checksum]}" for label in ("food", "sport", "tech")]


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="Windows has no SIGHUP")
def test_sighup_reloads_and_the_metrics_count_without_texts_behind_the_token(tmp_path):
    save_version(tmp_path, 0)
    token = {"Authorization": "Bearer secret"}
    with serving(tmp_path, "--min-precision", "0.8", TEXTCLF_TOKEN="secret") as server:
        checksum = save_version(tmp_path, 1)
        request(server, "/predict", {"texts": [*TEXTS, "tasty dinner", "granite violin"]}, **token)
        server.send_signal(signal.SIGHUP)
        wait_for(server, "Now serving")
        request(server, "/predict", {"texts": TEXTS}, **token)
        assert request(server, "/predict", {"texts": TEXTS})[0].status == request(server, "/metrics")[0].status == 401
        page = request(server, "/metrics", **token)[1]
    samples = [sample for family in text_string_to_metric_families(page) for sample in family.samples]
    found = {(sample.name.removeprefix("textclf_"), *sample.labels.values()): sample.value for sample in samples}
    expected = {
        **{("requests_total", "200"): 2, ("requests_total", "401"): 1, ("request_seconds_count",): 3},
        **{("labels_total", "food 0"): 2, ("labels_total", "food 1"): 1, ("texts_total",): 8},
        **{("abstentions_total",): 1, ("unfamiliar_texts_total",): 1, ("model_info", checksum): 1},
    }
    assert expected.items() <= found.items() and "violin" not in page
