"""`Chat`: asks a server with OpenAI's chat API many questions side by side."""

import logging
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import urlsplit

from textclf.errors import InputError, ServerError, option
from textclf.readers.table import shorten
from textclf.support.hosts import is_loopback_name
from textclf.support.progress import interruptibly
from textclf.support.threads import thread_map

KEY = "TEXTCLF_LLM_KEY"
PARALLEL, TIMEOUT_SECONDS, MOST_PARALLEL = 4, 120.0, 256
_RETRIES, _FAILURES_IN_A_ROW = 5, 8
# A model that thinks aloud needs some room before its answer.
_SAMPLING = {"temperature": 0, "max_tokens": 1024}
# With these statuses a server refuses something in the request, which a plainer one may not have.
_REFUSALS = (400, 415, 422, 501)
_HEADERS_SENT = {"accept", "accept-encoding", "connection", "content-length", "content-type", "host", "user-agent"}
_REMEDIES = {
    401: f"Set {KEY} to a key that it accepts.",
    403: f"Set {KEY} to a key that may use this model.",
    404: "Check the model's name, and the URL, which usually ends in /v1.",
}


class Chat:
    """The retries, with their waits and the server's Retry-After, are those of OpenAI's own client."""

    def __init__(self, llm: str, url: str, *, parallel: int = PARALLEL, timeout: float = TIMEOUT_SECONDS) -> None:
        import openai

        if not (isinstance(llm, str) and llm.strip() and isinstance(url, str)):
            raise InputError(f"Give both the LLM's name, with {option('llm')}, and the URL of its server.")
        if not (isinstance(parallel, int) and 1 <= parallel <= MOST_PARALLEL and timeout > 0):
            raise InputError(
                f"{option('parallel')} must be from 1 to {MOST_PARALLEL}, and {option('timeout')} above 0."
            )
        self.llm, self.url, self._parallel = llm, _base_url(url), parallel
        self._key = os.environ.get(KEY, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{KEY} has a character that no key has. Copy it again.")
        # The texts go to that server alone: no redirect is followed, and no proxy is used to reach this machine.
        transport = openai.DefaultHttpxClient(
            follow_redirects=False,
            trust_env=not is_loopback_name(urlsplit(self.url).hostname or ""),
            event_hooks={"request": [self._set_headers]},
        )
        self._client = openai.OpenAI(
            base_url=self.url, api_key="none", timeout=timeout, max_retries=_RETRIES, http_client=transport
        )
        self._style, self._has_answered, self._failures = 0, False, 0

    def announce(self, text_count: int) -> None:
        logging.getLogger("textclf").info("Sending %s texts to %s at %s.", f"{text_count:,}", self.llm, self.url)

    def ask_all(
        self,
        instructions: str,
        questions: Sequence[str],
        schema: dict[str, Any],
        keep: Callable[[int, str], None],
        *,
        has_answered_before: bool = False,
    ) -> dict[int, str]:
        """Calls `keep` with each question's number and answer as it comes. Gives the cause for those that got none."""
        failures, ended = dict[int, str](), threading.Event()

        def ask(number: int) -> None:
            if ended.is_set():
                return
            try:
                answer = self._ask(instructions, questions[number], schema)
            except _Unanswered as error:
                failures[number] = str(error)
                self._failures += not (isinstance(error, _Refused) and (self._has_answered or has_answered_before))
                if self._failures >= _FAILURES_IN_A_ROW:
                    raise ServerError(f"{self.url} failed {self._failures} times in a row. {error}") from None
            else:
                self._has_answered, self._failures = True, 0
                keep(number, answer)

        def ask_each() -> None:
            # The first shows what the server takes, and lets it cache the instructions.
            for numbers in (range(len(questions))[:1], range(len(questions))[1:]):
                thread_map(ask, numbers, self._parallel, f"Asking {self.llm}")

        try:
            interruptibly(ask_each, lambda: None)
        finally:
            ended.set()
        return failures

    def _ask(self, instructions: str, question: str, schema: dict[str, Any]) -> str:
        import openai

        structured = {
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "answer", "strict": True, "schema": schema},
            }
        }
        styles: list[dict[str, Any]] = [structured | _SAMPLING, structured, _SAMPLING, {}]
        messages: Any = [{"role": "system", "content": instructions}, {"role": "user", "content": question}]
        for style in range(self._style, len(styles)):
            try:
                response = self._client.chat.completions.create(model=self.llm, messages=messages, **styles[style])
                answer, finish_reason = response.choices[0].message.content, response.choices[0].finish_reason
            except openai.APIStatusError as error:
                cause = f"It answered with status {error.status_code}: {self._shown(error.message)}"
                if error.status_code in _REMEDIES or error.status_code < 400:
                    raise ServerError(
                        f"{self.url}: {cause}. {_REMEDIES.get(error.status_code, _REMEDIES[404])}"
                    ) from None
                if error.status_code not in _REFUSALS:
                    break
                # Once a kind of request has worked, a refusal is about this text.
                if self._has_answered or style == len(styles) - 1:
                    raise _Refused(f"{cause}.") from None
            except openai.APIConnectionError as error:
                cause = f"It did not answer: {self._shown(str(error.__cause__ or error))}"
                if not (self._has_answered or isinstance(error, openai.APITimeoutError)):
                    raise ServerError(f"{self.url}: {cause}. Start the server, or correct the URL.") from None
                break
            except (AttributeError, LookupError, TypeError, ValueError):
                cause = "Its response is no chat completion"
                break
            else:
                self._style = style
                answer = answer if isinstance(answer, str) else ""
                if finish_reason == "length" and (not answer or answer.count("<think>") > answer.count("</think>")):
                    raise _Refused("It was still thinking when its tokens ran out. Turn its thinking off.")
                return answer
        raise _Unanswered(f"{cause}.")

    def _set_headers(self, request: Any) -> None:
        """The client adds what OpenAI's own variables hold, which is not meant for this server."""
        for name in set(request.headers) - _HEADERS_SENT:
            del request.headers[name]
        if self._key:
            request.headers["authorization"] = f"Bearer {self._key}"

    def _shown(self, message: str) -> str:
        """A server may quote the key that it was sent."""
        return shorten(" ".join((message.replace(self._key, "<key>") if self._key else message).split()), 200).rstrip(
            "."
        )


class _Unanswered(Exception):
    pass


class _Refused(_Unanswered):
    """The cause may be the text, such as its length, so the server may well answer others."""


def _base_url(url: str) -> str:
    """A server's address alone stands for its /v1."""
    try:
        parts = urlsplit(url.strip())
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable or parts.username or parts.query:
        raise InputError(f"The LLM's URL must be like http://localhost:8080/v1. Any key goes in {KEY}, and not in it.")
    return parts._replace(path=parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1", fragment="").geturl()
