import http.client
import json
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textclf

from servers import serving

HOSTILE = "<img src=x onerror=alert(1)></script>"
JSON = st.recursive(st.none() | st.floats() | st.integers() | st.text(), lambda inner: st.lists(inner, max_size=3))


@pytest.fixture(scope="module")
def folder(small, rows, tmp_path_factory):
    texts, labels = rows(150)
    path = tmp_path_factory.mktemp("served") / "model"
    small("ngram").fit(texts, [HOSTILE if label == "tech" else label for label in labels]).save(path)
    return path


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
def test_a_stalled_body_takes_no_place_in_the_queue_and_sigterm_finishes_it(folder):
    body = b'{"texts": ["tasty soup secret"]}'
    with serving(folder, "--max-queue", "1") as server, closing(begin_request(server, body)) as connection:
        assert ask(server, body)[0] == 200
        with ThreadPoolExecutor(8) as pool:
            busy = pool.map(lambda _: ask(server, {"texts": ["soup " * 700] * 200})[0], range(16))
        assert set(busy) == {200, 503}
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


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="sets the open files of another process")
@pytest.mark.stress
def test_silent_connections_are_closed_and_never_keep_others_out(folder):
    import resource

    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with serving(folder) as server, ExitStack() as stack:
        psutil.Process(server.pid).rlimit(psutil.RLIMIT_NOFILE, (1024, 1024))
        silent = [stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 60)) for _ in range(1100)]
        for _ in range(70):
            stack.enter_context(closing(begin_request(server, b'{"texts": ["a"]}')))
        silent[-1].sendall(b"GET /hea")
        assert ask(server, path="/health")[0] == ask(server, {"texts": ["soup"]})[0] == 200
        assert silent[-2].recv(1) == silent[-1].recv(1) == b""


def test_a_flood_of_wrong_values_is_refused_by_its_count_and_a_cut_text_is_reported(folder):
    with serving(folder) as server:
        assert "There are 330,000 texts" in ask(server, {"texts": [0] * 330_000})[1]["detail"]
        assert [item["code"] for item in ask(server, {"texts": ["soup " * 5000]})[1]["warnings"]] == ["texts_cut"]
