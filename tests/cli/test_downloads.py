"""Downloads, from a stand-in for the hub on loopback."""

import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from textclf.checkpoints.encoder_table import encoders_for

import tiny_checkpoints as checkpoints

COMMIT, CONVERTED, MOVED = "a" * 40, "b" * 40, "c" * 40
DEFAULT = encoders_for(["what is the time"])[0]


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """Serves the repositories tiny/NAME, each of which behaves as its name says."""
    folder, ended = checkpoints.write_checkpoint(tmp_path_factory.mktemp("hub")), threading.Event()
    files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    repositories = {"whole": files, "stalling": files, "pickled": {"config.json": b"{}", "pytorch_model.bin": b""}}
    repositories["llama"] = repositories["default"] = {**files, "config.json": b'{"model_type": "llama"}'}

    # This one gets a new commit as soon as its weights have been fetched.
    repositories["moving"], moved = files, threading.Event()

    repositories |= dict.fromkeys(("busy", "down", "private", "gated"), files)
    # The busy one turns away the first request of each kind: for its list of files, a file's size, and its content.
    busy = {("HEAD", "config.json"): 429, ("GET", "main"): 503, ("HEAD", "model.safetensors"): 503}
    busy |= {("GET", "model.safetensors"): 503, ("GET", "tokenizer.json"): 502}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            # A default encoder is served as a repository whose main branch has become another model.
            path = self.path.partition("?")[0].replace(DEFAULT.name, "tiny/default")
            name, _, rest = path.partition("/tiny/")[2].partition("/")
            token = self.headers.get("Authorization")
            if token not in (None, "Bearer good"):
                return self.answer(b"", 401, {"X-Error-Message": "Invalid credentials in Authorization header"})
            if name == "private" and not token:
                return self.answer(b"", 401, {"X-Error-Code": "RepoNotFound"})
            if name == "gated" and not token and rest.startswith("resolve"):
                return self.answer(b"", 401, {"X-Error-Code": "GatedRepo"})
            if name == "busy" and (status := busy.pop((self.command, rest.rpartition("/")[2]), None)):
                return self.answer(b"", status)
            if name == "down":
                return self.answer(b"", 503, {"Retry-After": 0})
            if name not in repositories:
                return self.answer(b"", 404, {"X-Error-Code": "RepoNotFound"})
            # Only a pull request has this one's weights as safetensors.
            is_converted = name == "pickled" and ("refs%2Fpr%2F1" in rest or CONVERTED in rest)
            contents, commit = (files, CONVERTED) if is_converted else (repositories[name], COMMIT)
            if name == "default" and DEFAULT.revision in rest:
                contents, commit = files, DEFAULT.revision
            commit = MOVED if name == "moving" and moved.is_set() and COMMIT not in rest else commit
            if name == "moving" and self.command == "GET" and rest.endswith(".safetensors"):
                moved.set()
            if rest.startswith("tree"):
                tree = [
                    {"type": "file", "path": path, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
                    for path, data in contents.items()
                ]
                return self.answer(json.dumps(tree).encode())
            data = contents[rest.split("/", 2)[2]]
            if name in ("stalling", "llama") and self.command == "GET" and rest.endswith(".safetensors"):
                return ended.wait()
            return self.answer(data, headers={"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha1(data).hexdigest()}"'})

        do_HEAD = do_GET

        def answer(self, body, status=200, headers=None):
            self.send_response(status)
            for key, value in {"Content-Length": len(body), **(headers or {})}.items():
                self.send_header(key, value)
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        ended.set()
        server.shutdown()


def environment(folder, endpoint, **variables):
    usual = {"HF_HUB_OFFLINE": "0", "HF_HUB_DOWNLOAD_TIMEOUT": "1", "NO_PROXY": "127.0.0.1"}
    return {**usual, "HF_ENDPOINT": endpoint, "HF_HOME": str(folder / "hf"), **variables}


def train(command, endpoint, name, status, **variables):
    arguments = ["train", "data.csv", "--model", "ernie", "--pretrained", name, "--epochs", 1]
    return command(*arguments, status=status, env=environment(command.folder, endpoint, **variables)).stderr


def opened(folder, endpoint, name="tiny/whole", **variables):
    """What a fresh process prints that fetches the checkpoint and opens it."""
    code = (
        f"from textclf.checkpoints import checkpoint, hub; hub.local_folder('{name}', print); "
        f"print(checkpoint.Pretrained.open('{name}').architecture['pooling'])"
    )
    env = os.environ | environment(folder, endpoint, **variables)
    return subprocess.run([sys.executable, "-P", "-c", code], env=env, capture_output=True, text=True, check=True)


@pytest.mark.slow
def test_a_checkpoint_is_downloaded_once_and_then_works_offline(textclf_command, hub):
    assert "Downloading tiny/whole: 0 MB" in train(textclf_command, hub, "tiny/whole", 0)
    offline = opened(textclf_command.folder, hub, HF_HUB_OFFLINE="1")
    assert (offline.stdout, offline.stderr) == ("mean\n", "")


def test_a_download_reports_its_progress_and_a_copy_left_by_transformers_gets_its_pooling(hub, tmp_path):
    assert opened(tmp_path, hub).stdout.split()[-2:] == ["1.0", "mean"]
    repository = tmp_path / "hf/hub/models--tiny--whole"
    for name in ("trees", f"snapshots/{COMMIT}/1_Pooling"):
        shutil.rmtree(repository / name)
    assert "pooled in another way" in opened(tmp_path, hub, HF_HUB_OFFLINE="1").stderr
    assert opened(tmp_path, hub).stdout == "mean\n"


def test_all_files_come_from_one_commit_though_the_branch_moves(hub, tmp_path):
    assert opened(tmp_path, hub, "tiny/moving").stdout.split()[-1] == "mean"
    assert [path.name for path in (tmp_path / "hf/hub/models--tiny--moving/snapshots").iterdir()] == [COMMIT]


@pytest.mark.slow
def test_a_busy_hub_is_asked_again(hub, tmp_path):
    result = opened(tmp_path, hub, "tiny/busy")
    assert result.stdout.split()[-1] == "mean" and "429" in result.stderr and "503" in result.stderr


def test_a_default_encoder_stays_the_same_though_its_branch_has_moved(hub, tmp_path):
    assert opened(tmp_path, hub, DEFAULT.name).stdout.split()[-1] == "mean"
    assert [path.name for path in tmp_path.glob("hf/hub/*/snapshots/*")] == [DEFAULT.revision]


@pytest.mark.slow
def test_auto_goes_on_without_a_network_but_not_after_a_failed_download(textclf_command, hub):
    candidates = '[{model = "ngram"}, {model = "frozen", pretrained = "tiny/private"}]'
    (textclf_command.folder / "mine.toml").write_text(f'model = "auto"\ncandidates = {candidates}\n')
    arguments, folder = ["train", "data.csv", "--model", "mine.toml", "--out", "model"], textclf_command.folder
    errors = textclf_command(*arguments, status=2, env=environment(folder, hub, HF_TOKEN="stale")).stderr
    assert "was refused" in errors and "--pretrained scratch" in errors and not (folder / "model").exists()
    with socket.socket() as bound_but_not_listening:
        bound_but_not_listening.bind(("127.0.0.1", 0))
        env = environment(folder, f"http://127.0.0.1:{bound_but_not_listening.getsockname()[1]}")
        assert "offline" in [item["code"] for item in textclf_command.json(*arguments, env=env)["warnings"]]


def test_a_public_checkpoint_is_fetched_without_the_token(hub, tmp_path):
    # The hub turns away any request that carries this one.
    assert opened(tmp_path, hub, HF_TOKEN="stale").stdout.split()[-1] == "mean"


@pytest.mark.parametrize("name", ["tiny/private", "tiny/gated"])
def test_a_checkpoint_that_needs_the_token_gets_it(name, hub, tmp_path):
    assert opened(tmp_path, hub, name, HF_TOKEN="good").stdout.split()[-1] == "mean"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "variables", "message"),
    [
        ("tiny/misspelt", {}, "no folder or public checkpoint named tiny/misspelt"),
        ("./no/such/folder", {}, "neither a folder nor a hub name"),
        ("tiny/pickled", {}, "only as a pickle"),
        ("tiny/whole", {"HF_HUB_OFFLINE": "1"}, "HF_HUB_OFFLINE is set"),
        # Its weights would stall, so they are not asked for.
        ("tiny/llama", {}, "is a 'llama' model"),
        pytest.param("tiny/stalling", {}, "stalled", marks=pytest.mark.stress),
        ("tiny/down", {}, "Try again later"),
        ("tiny/gated", {}, "needs permission"),
        ("tiny/private", {}, "or set HF_TOKEN"),
        ("tiny/private", {"HF_TOKEN": "stale"}, "was refused (Invalid credentials"),
        ("tiny/whole", {"HF_HUB_CACHE": "data.csv/cache"}, "a folder that can be written"),
    ],
)
def test_a_download_that_cannot_work_says_why(name, variables, message, textclf_command, hub):
    assert message in train(textclf_command, hub, name, 2, **variables)


def test_no_network_gets_a_clear_message(textclf_command):
    with socket.socket() as bound_but_not_listening:
        bound_but_not_listening.bind(("127.0.0.1", 0))
        errors = train(textclf_command, f"http://127.0.0.1:{bound_but_not_listening.getsockname()[1]}", "tiny/whole", 2)
    assert "Without a network" in errors and "Retrying" not in errors


@pytest.mark.stress
def test_a_revision_reaches_converted_weights_and_then_works_offline(textclf_command, hub):
    arguments = ["train", "data.csv", "--model", "frozen", "--pretrained", "tiny/pickled@refs/pr/1"]
    for offline in ("0", "1"):
        env = environment(textclf_command.folder, hub, HF_HUB_OFFLINE=offline)
        assert textclf_command.json(*arguments, env=env)["stop_reason"] == "solved"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("model", ["auto", "frozen"])
def test_one_ctrl_c_stops_a_download(model, textclf_command, hub):
    env = environment(textclf_command.folder, hub, HF_HUB_DOWNLOAD_TIMEOUT="9999")
    process = textclf_command.start("train", "data.csv", "--model", model, "--pretrained", "tiny/stalling", env=env)
    assert any("Downloading tiny/stalling" in line for line in process.stderr)
    process.send_signal(signal.SIGINT)
    textclf_command.finish(process, 130)
