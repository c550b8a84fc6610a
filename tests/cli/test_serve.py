"""What `serve` asks for before it listens beyond this machine. No test here opens a socket."""

import json
import socket
from pathlib import Path

import pytest

from model_kinds import fitted

DOCKERFILE = Path(__file__).parents[2] / "Dockerfile"


@pytest.fixture
def addresses(monkeypatch):
    """Those on which the command tries to listen."""
    tried = []

    def create_server(address, **_):
        tried.append(address[0])
        raise OSError("no socket")

    monkeypatch.setattr(socket, "create_server", create_server)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.delenv("TEXTCLF_TOKEN", raising=False)
    return tried


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    fitted("ngram").save(path := tmp_path_factory.mktemp("served"))
    return path


@pytest.mark.parametrize("host", ["0.0.0.0", "0", "::"])
def test_listening_beyond_this_machine_without_a_token_is_refused(refusal, addresses, folder, host):
    message = refusal("serve", folder, "--host", host)
    assert "Set TEXTCLF_TOKEN" in message and "--no-token" in message and not addresses


def test_the_container_needs_a_token_or_no_token(refusal, addresses, folder, monkeypatch):
    _, *command = json.loads(DOCKERFILE.read_text().partition("\nENTRYPOINT")[2])
    command[command.index("/model")] = folder
    assert "Set TEXTCLF_TOKEN" in refusal(*command) and not addresses
    assert "no socket" in refusal(*command, "--no-token")
    monkeypatch.setenv("TEXTCLF_TOKEN", "sesame")
    assert "no socket" in refusal(*command)
    assert "Keep one of the two" in refusal(*command, "--no-token")
    assert addresses == ["0.0.0.0"] * 2
