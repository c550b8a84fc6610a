"""Runs the server on a free port of 127.0.0.1."""

import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager

import uvicorn

from textclf.serving.app import Limits, create_app
from textclf.serving.server import Address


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


@contextmanager
def serving_in_thread(live, token=None, port=0):
    """Far quicker than the command. Gives the port."""
    server = uvicorn.Server(uvicorn.Config(create_app(live, Limits(10**6, 256, 4), token), log_config=None))
    with Address.of("127.0.0.1", port).listen() as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()
