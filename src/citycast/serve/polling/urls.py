"""An address on the web as a source."""

import asyncio
import hashlib
import io
import re
from functools import partial
from importlib.metadata import version
from pathlib import PurePath
from urllib.parse import parse_qsl, unquote, urlsplit

import httpx2

from citycast.core.errors import CitycastError
from citycast.io.formats import is_data
from citycast.io.formats.files import File
from citycast.serve.bodies import CSV, JSON, Sent, has_no_rows
from citycast.serve.polling.source import SECONDS_TO_ANSWER, Part, check_size

_SHORTEST_SECRET = 8
_ENDINGS = {"json": ".json", "ndjson": ".jsonl", "parquet": ".parquet", "sheet": ".xlsx"}
"""By the last word of a Content-Type."""


class UrlSource:
    """Any part of an address may be a key, so it goes by its host alone. It is never left for another address."""

    def __init__(self, url: str, most_bytes: int) -> None:
        try:
            self._url, split = httpx2.URL(url), urlsplit(url)
        except httpx2.InvalidURL, ValueError:
            raise CitycastError("An address to poll has the form https://HOST/PATH.") from None
        if not self._url.host or "@" in split.path:
            raise CitycastError("An address to poll has the form https://HOST/PATH. Write / in a password as %2F.")
        self.name, self._most_bytes = f"{split.scheme}://{self._url.netloc.decode()}", most_bytes
        words = [*split.path.split("/"), split.query, *(value for _, value in parse_qsl(split.query))]
        long_words = (word for word in words if len(word) >= _SHORTEST_SECRET)
        self.secrets = [*filter(None, [split.password, unquote(split.password or "")]), *long_words]
        self._trust, self._last = httpx2.create_ssl_context(), list[Part]()
        self._conditions: dict[str, str] = {}

    def parts(self) -> list[Part]:
        """Its content is sent again only if it has changed, where the server can tell."""
        try:
            asyncio.run(asyncio.wait_for(self._fetch(), SECONDS_TO_ANSWER))
        except TimeoutError:
            raise CitycastError(f"It gave no whole answer in {SECONDS_TO_ANSWER:g} seconds.") from None
        except httpx2.HTTPError as error:
            raise CitycastError(f"It cannot be fetched: {str(error).rstrip('.') or type(error).__name__}.") from None
        return self._last

    async def _fetch(self) -> None:
        headers = {"Accept": f"{CSV}, {JSON}, */*;q=0.5", "User-Agent": f"citycast/{version('citycast')}"}
        async with (
            httpx2.AsyncClient(timeout=None, headers=headers, verify=self._trust) as client,
            client.stream("GET", self._url, headers=self._conditions) as reply,
        ):
            if reply.status_code == httpx2.codes.NOT_MODIFIED and self._last:
                return
            if not reply.is_success:
                advice = " Give the address that it leads to." if reply.is_redirect else ""
                status = f"{reply.status_code} {httpx2.codes.get_reason_phrase(reply.status_code)}".strip()
                raise CitycastError(f"It answers {status}.{advice}")
            content = bytearray()
            async for piece in reply.aiter_bytes():
                content += piece
                check_size("The answer", len(content), self._most_bytes)
        file = self._file(bytes(content), reply)
        self._last, self._conditions = [Part("", hashlib.sha256(content).hexdigest(), lambda: file)], _conditions(reply)

    def _file(self, content: bytes, reply: httpx2.Response) -> File | None:
        """Its format is that of the address's ending, or else of its Content-Type, or else delimited text."""
        kind, path = reply.headers.get("content-type", "").partition(";")[0].strip(), PurePath(self._url.path)
        if kind == "text/html":
            raise CitycastError("It answers with a web page, and not with a table.")
        if not is_data(path):
            path = PurePath("answer" + _ENDINGS.get(re.split(r"[/+.-]", kind)[-1], ".csv"))
        if path.suffix == ".csv":
            content = Sent(CSV, reply.charset_encoding, packed=False).plain(content, self._most_bytes)
        is_empty = has_no_rows(content, CSV if path.suffix == ".csv" else JSON)
        return None if is_empty else File("the answer", PurePath(path.name), partial(io.BytesIO, content))


def _conditions(reply: httpx2.Response) -> dict[str, str]:
    """A time of change tells nothing of a further change within its second."""
    if tag := reply.headers.get("etag"):
        return {"If-None-Match": tag}
    changed = reply.headers.get("last-modified")
    return {"If-Modified-Since": changed} if changed and changed != reply.headers.get("date", changed) else {}
