"""Runs `textclf serve` on a free port."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager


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
