"""What the commands that answer HTTP requests have in common."""

import os
from importlib.util import find_spec

from textclf.errors import InputError
from textclf.support.installs import extra_advice

TOKEN = "TEXTCLF_TOKEN"


def require_server_libraries(subject: str) -> None:
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InputError(f"{subject} needs FastAPI and uvicorn. {extra_advice('serve')}")


def read_token() -> str | None:
    token = os.environ.get(TOKEN)
    if token is not None and not (token.isascii() and token.isprintable() and token and token == token.strip()):
        raise InputError(f"{TOKEN} must be printable ASCII, not empty, and without spaces at its ends. Set another.")
    return token
