import http.client
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textclf

HOSTILE = "<img src=x onerror=alert(1)></script>"
JSON = st.recursive(st.none() | st.floats() | st.integers() | st.text(), lambda inner: st.lists(inner, max_size=3))


@pytest.fixture(scope="module")
def folder(small, rows, tmp_path_factory):
    texts, labels = rows(150)
    path = tmp_path_factory.mktemp("served") / "model"
    small("ngram").fit(texts, [HOSTILE if label == "tech" else label for label in labels]).save(path)
    return path


@contextmanager
def serving(folder, *arguments, **environment):
    command = [sys.executable, "-P", "-m", "textclf_cli", "serve", folder, "--port", "0", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env={**os.environ, **environment}) as process:
        try:
            line = next(line for line in process.stderr if "Serving" in line)
            process.port = int(re.search(r"http://127\.0\.0\.1:(\d+)", line)[1])
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def server(folder):
    with serving(folder, "--max-bytes", "5000", "--max-texts", "9", "--min-precision", "0.9") as process:
        yield process


def ask(server, body=None, path="/predict", **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        connection.request(
            "GET" if body is None else "POST", path, json.dumps(body) if isinstance(body, dict) else body, headers
        )
        response = connection.getresponse()
        return response.status, json.loads(response.read())


def begin_request(server, body):
    """A request that is in flight until the rest of its body is sent."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    connection.putrequest("POST", "/predict")
    connection.putheader("Content-Length", len(body))
    connection.endheaders(body[:3])
    return connection


def test_many_clients_each_get_their_own_answers(server, folder, rows):
    texts = [*rows(199, seed=5)[0], "knead flour"]
    with ThreadPoolExecutor(32) as pool:
        answers = list(pool.map(lambda text: ask(server, {"texts": [text], "top_k": 2}), texts))
    expected = textclf.Predictor(folder).classify(texts, top_k=2, min_precision=0.9)
    assert answers == [(200, {"predictions": [record]}) for record in expected]
    assert expected[-1]["label"] is None


def test_health_has_the_checksum_and_the_api_is_described(server, folder):
    assert ask(server, path="/health")[1]["checksum"] == json.loads((folder / "model.json").read_bytes())["checksum"]
    described = ask(server, path="/openapi.json")[1]["paths"]["/predict"]["post"]
    assert "texts" in described["requestBody"]["content"]["application/json"]["schema"]["properties"]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"texts": ["a" * 5000]}, 413, "limit of 5,000 bytes"),
        (iter([b" " * 4000] * 2), 413, "limit of 5,000 bytes"),
        ({"texts": ["a"] * 10}, 422, "the limit is 9"),
        ({"texts": "secret"}, 422, "texts: "),
        ({"texts": [["a", "b"]]}, 422, "trained on single texts"),
        ({"texts": [], "\ud800": 1}, 422, "Send"),
        (b"\xff\xfe{", 422, "not JSON"),
        (b"[" * 4000, 422, "not JSON"),
    ],
    ids=range(8),
)
def test_a_bad_request_gets_its_status_and_cause(server, body, status, cause):
    found, answer = ask(server, body)
    assert found == status and cause in answer["detail"] and "secret" not in answer["detail"]


@settings(max_examples=60)
@given(st.binary(min_size=1) | st.fixed_dictionaries({"texts": JSON}, optional={"top_k": JSON}))
def test_no_request_gives_a_server_error(server, body):
    assert ask(server, body)[0] in (200, 413, 422)


def test_empty_input_and_half_an_emoji_are_answered(server):
    assert ask(server, {"texts": []}) == (200, {"predictions": []})
    assert len(ask(server, {"texts": ["", "soup \ud83d"]})[1]["predictions"]) == 2


def test_a_token_is_required_once_it_is_set(folder):
    with serving(folder, TEXTCLF_TOKEN="sesame") as server:
        statuses = [
            ask(server, {"texts": ["a"]}, Authorization=offer)[0] for offer in ("", "Bearer é", "Bearer sesame")
        ]
    assert statuses == [401, 401, 200]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
def test_a_full_queue_gives_503_and_sigterm_finishes_what_is_in_flight(folder):
    body = b'{"texts": ["tasty soup secret"]}'
    with serving(folder, "--max-queue", "1") as server, closing(begin_request(server, body)) as connection:
        ask(server, path="/health")
        assert ask(server, body)[0] == 503
        server.send_signal(signal.SIGTERM)
        time.sleep(0.5)
        connection.send(body[3:])
        assert json.loads(connection.getresponse().read())["predictions"][0]["label"] == "food"
        assert server.wait(60) == 0
        assert "secret" not in server.stderr.read()


def test_a_port_in_use_is_explained(server, folder):
    command = [sys.executable, "-P", "-m", "textclf_cli", "serve", folder, "--port", str(server.port)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2 and "Choose another --host or --port" in result.stderr


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_page_shows_bars_and_keeps_a_label_as_text(server):
    from playwright.sync_api import expect, sync_playwright

    origin, problems = f"http://127.0.0.1:{server.port}/", []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: request.url.startswith(origin) or problems.append(request.url))
        page.goto(origin)
        page.get_by_label("Type a text").fill("laptop battery wifi")
        expect(page.get_by_role("status")).to_have_text(HOSTILE, timeout=30_000)
        widths = [bar.bounding_box()["width"] for bar in page.locator(".bar").all()]
        assert len(widths) == 3 and widths[0] > 10 * widths[1] and not page.locator("img").count()
        expect(page.locator("#words span")).to_have_text(["laptop", "battery", "wifi"])
        page.get_by_label("Type a text").fill("knead flour")
        expect(page.get_by_role("status")).to_have_text("Not sure enough to answer", timeout=30_000)
    assert problems == []
