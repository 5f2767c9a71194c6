"""Who may ask, and how much they may send. A request that is refused here is not read."""

import asyncio
import base64
import binascii
import hmac
import ipaddress
import re

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from citycast.core.errors import CitycastError

OPEN_PATHS = ("/healthz",)
"""Those that need no token."""
_SHORTEST_TOKEN = 16
_STALLED_SECONDS, _FULL_BODIES_AT_ONCE = 30.0, 128
_NO_TOKEN = "Send the token as 'Authorization: Bearer TOKEN'. In a browser, give it as the password."
_WRONG_TOKEN = "The token is wrong."
_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"x-frame-options", b"DENY"), (b"cache-control", b"no-store")]


def is_loopback(host: str) -> bool:
    """Whether a name or an address means this machine alone."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_token(token: str | None) -> None:
    """Refuse one that could be guessed, or not be sent."""
    if token is not None and not re.fullmatch(rf"[!-~]{{{_SHORTEST_TOKEN},}}", token):
        raise CitycastError(
            f"The token must be at least {_SHORTEST_TOKEN} ASCII characters, without spaces. "
            'This makes one: python -c "import secrets; print(secrets.token_urlsafe())"'
        )


def too_large(most_bytes: int) -> str:
    """What a sender is told of a body past the limit."""
    return f"The body is past the limit of {most_bytes:,} bytes. Send it in parts, or raise --max-body."


class Guard:
    """ASGI middleware. It limits the bytes of all bodies and not their number, so stalled ones keep nobody out."""

    def __init__(self, app: ASGIApp, token: str | None, most_bytes: int) -> None:
        self.app, self.token, self.most_bytes = app, token, most_bytes
        self._buffered = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        if refusal := self._refusal(scope, headers := Headers(scope=scope)):
            # A script says itself that its token is wrong. At a challenge, a page on a wall would wait at a dialog.
            asks = refusal[0] == 401 and not (refusal[1] == _WRONG_TOKEN and "x-requested-with" in headers)
            challenge = {"WWW-Authenticate": 'Basic realm="citycast"'} if asks else {}
            return await JSONResponse({"detail": refusal[1]}, refusal[0], challenge)(scope, receive, send)
        received, whole = 0, False

        async def metered() -> Message:
            nonlocal received, whole
            message = await (receive() if whole else _unless_stalled(receive))
            size, whole = len(message.get("body", b"")), not message.get("more_body")
            received, self._buffered = received + size, self._buffered + size
            if received > self.most_bytes:
                raise HTTPException(413, too_large(self.most_bytes))
            if size and self._buffered > _FULL_BODIES_AT_ONCE * self.most_bytes:
                raise HTTPException(503, "Too many large bodies are waiting. Try again.", {"Retry-After": "5"})
            return message

        async def with_headers(message: Message) -> None:
            await send({**message, "headers": [*message["headers"], *_HEADERS]} if "headers" in message else message)

        try:
            return await self.app(scope, metered, with_headers)
        finally:
            self._buffered -= received

    def _refusal(self, scope: Scope, headers: Headers) -> tuple[int, str] | None:
        host = headers.get("host", "")
        if self.token is None:
            # By a name that points here, a web page from elsewhere could pass for this service's own.
            name, client = re.sub(r":\d+$", "", host).strip("[]"), scope.get("client")
            if not is_loopback(name) or (client and not is_loopback(client[0])):
                return 403, "Without a token, the service answers only its own machine, as localhost or 127.0.0.1."
        elif scope["path"] not in OPEN_PATHS and not hmac.compare_digest(_offered(headers), self.token.encode()):
            return 401, _WRONG_TOKEN if _offered(headers) else _NO_TOKEN
        if scope["method"] not in ("GET", "HEAD"):
            foreign = "origin" in headers and headers["origin"].partition("://")[2] != host
            if foreign or headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
                return 403, "A web page from another origin may not post to this service."
        length = headers.get("content-length", "")
        return (413, too_large(self.most_bytes)) if length.isdecimal() and float(length) > self.most_bytes else None


async def _unless_stalled(receive: Receive) -> Message:
    try:
        async with asyncio.timeout(_STALLED_SECONDS):
            return await receive()
    except TimeoutError:
        detail = f"Nothing more of the body came for {_STALLED_SECONDS:g} seconds. Send it again."
        raise HTTPException(408, detail, {"Connection": "close"}) from None


def _offered(headers: Headers) -> bytes:
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return secret.strip().encode() if scheme.lower() == "bearer" else b""
    try:
        return base64.b64decode(secret.encode()).partition(b":")[2]
    except binascii.Error:
        return b""
