"""Runs `textclf label` on a free port of 127.0.0.1, and answers through its API."""

import json
import os
import re
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from contextlib import contextmanager

from conftest import tiny_checkpoint


class Server:
    def __init__(self, folder, *arguments, port=0, **environment):
        flags = [*map(str, arguments), "--port", str(port), "--pretrained", str(tiny_checkpoint())]
        command = [sys.executable, "-P", "-m", "textclf_cli", "label", "project.sqlite", *flags]
        environment = {**os.environ, "TEXTCLF_CACHE": str(folder / "cache"), **environment}
        self.process = subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True, env=environment)
        self.output, self.token = "", environment.get("TEXTCLF_TOKEN")
        while not (found := re.search(r"http://127\.0\.0\.1:(\d+)", self.output)):
            self.output += (line := self.process.stderr.readline())
            assert line, self.output
        self.url, self.port = found[0], int(found[1])

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stderr.close()

    def request(self, path, body=None, **headers):
        """The status and the bytes of the response."""
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self.token}", **headers}
        data = None if body is None else json.dumps(body).encode()
        try:
            with urllib.request.urlopen(urllib.request.Request(f"{self.url}/api/{path}", data, headers)) as response:
                return response.status, response.read()
        except urllib.error.HTTPError as error:
            return error.code, error.read()

    def call(self, path, **body):
        status, content = self.request(path, body or None)
        assert status == 200, content
        return json.loads(content)

    def ids(self):
        return {label["name"]: label["id"] for label in self.call("project")["labels"]}

    def label(self, who, count, choose):
        """Gives the cards. `choose` gives the name of a text's label."""
        ids, cards = self.ids(), []
        while len(cards) < count and (card := self.call("next", who=who)["card"]):
            labels = [ids[choose(card["text"])]]
            self.call(
                "answers", who=who, request=uuid.uuid4().hex, text=card["id"], reason=card["reason"], labels=labels
            )
            cards.append(card)
        return cards

    def model(self, is_ready=lambda model: model["is_current"]):
        deadline = time.monotonic() + 300
        while not is_ready(model := self.call("state")["state"]["model"]):
            assert time.monotonic() < deadline, model
            time.sleep(0.1)
        return model


@contextmanager
def labelling(folder, *arguments, **options):
    server = Server(folder, *arguments, **options)
    try:
        yield server
    finally:
        server.kill()
