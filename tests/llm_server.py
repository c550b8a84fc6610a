"""A server with OpenAI's chat API on 127.0.0.1, which errs, stalls, limits and talks nonsense when it is told to."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from conftest import TOPICS

RETRY_AT_ONCE = {"Retry-After-Ms": "1"}


def topics_in(text):
    return [topic for topic, words in TOPICS.items() if set(words) & set(text.split())]


def rightly(text, request):
    return json.dumps({"label": (topics_in(text) or ["none of these"])[0]})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = json.loads(request["messages"][-1]["content"])
        self.server.requests.append({**request, "headers": dict(self.headers), "text": message.get("text")})
        reply = self.server.answer(message.get("text", message), request)
        completion = {"choices": [{"index": 0, "message": {"role": "assistant", "content": reply}}]}
        status, headers, body = reply if isinstance(reply, tuple) else (200, {}, json.dumps(completion))
        # A client that has given up, or was killed, is no longer there.
        with suppress(OSError):
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@contextmanager
def llm_server(answer=rightly):
    """`answer` gives the content of a completion, or else a status, headers and a body."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answer, server.requests, server.url = answer, [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
