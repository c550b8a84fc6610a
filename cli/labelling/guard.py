"""`Guard`: keeps out strangers, and the pages of other sites that a person has open."""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from textclf.support.hosts import is_loopback_name

MOST_BYTES = 200_000
_PORT = re.compile(r":\d+$")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str | None, project_id: str) -> None:
        self._app, self._token, self._project_id = app, token, project_id

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(scope) if scope["type"] == "http" else None
        app = JSONResponse({"detail": refusal[1]}, refusal[0]) if refusal else self._app
        await app(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        # Another site can have its own name lead to this machine, and is then the same origin to the browser.
        if not (self._token or is_loopback_name(_PORT.sub("", host).strip("[]").lower())):
            return 403, "Open this page as localhost. For any other name, start it with TEXTCLF_TOKEN."
        if not scope["path"].startswith("/api/"):
            return None
        # Behind a proxy the host may be another, so the browser's own word comes first.
        site, origin = headers.get("sec-fetch-site"), headers.get("origin")
        if site not in ("same-origin", "none") and (site or (origin and origin.partition("://")[2] != host)):
            return 403, "Another site's page may not use this project."
        offered = headers.get("authorization", "").encode("latin-1")
        if self._token and not secrets.compare_digest(offered, f"Bearer {self._token}".encode()):
            return 401, "The token is wrong." if offered else "This project needs its token."
        if headers.get("textclf-project", self._project_id) != self._project_id:
            return 409, "Another project is now at this address. Reload the page."
        if scope["method"] == "POST":
            if headers.get("content-type", "").partition(";")[0] != "application/json":
                return 415, "Send JSON, with the header Content-Type: application/json."
            length = headers.get("content-length", "")
            if not length.isdecimal() or int(length) > MOST_BYTES or "transfer-encoding" in headers:
                return 413, f"Send at most {MOST_BYTES:,} bytes, with the header Content-Length."
        return None
