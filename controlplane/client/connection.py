"""Sends requests to the Nodeyard API, and turns its errors into one-line messages."""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import requests

DEFAULT_URL = "http://127.0.0.1:8000"
RETRY_SECONDS = 60  # long enough for a server restart, or for a token's rate limit to reset
HOW_TO_SET_TOKEN = (
    "Set NODEYARD_TOKEN, or name a file with the token in NODEYARD_TOKEN_FILE. To create a token, "
    "use the API tokens page, or run `nodeyard token USER` on the server."
)

JsonObject = dict[str, Any]


class ClientError(Exception):
    def __init__(self, message: str, problem: JsonObject | None = None) -> None:
        super().__init__(message)
        self.problem = problem or {"detail": message}


class ServerUnavailable(ClientError):
    """The server is unreachable, overloaded or rate limiting, so a retry may succeed."""


class Connection:
    def __init__(self, url: str | None = None, *, name_field: Callable[[str], str] = str) -> None:
        """`name_field` gives the name under which errors show an API field, or "" to show no name."""
        self._name_field = name_field
        self.url = (url or _setting("URL") or DEFAULT_URL).rstrip("/")
        if not self.url.startswith(("http://", "https://")):
            raise ClientError(
                f"{self.url} is not an HTTP URL. Set NODEYARD_URL to one such as https://nodeyard.example.com."
            )
        token = _setting("TOKEN")
        if not (token and token.isascii() and token.isprintable()):
            raise ClientError(f"No valid API token is set. {HOW_TO_SET_TOKEN}")
        self._session, self._has_responded = requests.Session(), False
        self._session.headers["Authorization"] = f"Bearer {token}"
        self._session.auth = lambda request: request  # stops ~/.netrc from replacing the token

    def get(self, path: str, **query: Any) -> JsonObject:
        return _json(self.request("GET", path, params=query))

    def post(self, path: str, **options: Any) -> JsonObject:
        return _json(self.request("POST", path, **options))

    def paginate(self, path: str, query: JsonObject) -> Iterator[JsonObject]:
        """Yield the items of every page.

        Only the cursor is taken from the `next` URL, so the token is never sent to another address.
        """
        while True:
            page = self.get(path, **query)
            yield from page["results"]
            if not page["next"]:
                return
            query = query | {"cursor": parse_qs(urlsplit(page["next"]).query)["cursor"][0]}

    def request(self, method: str, path: str, **options: Any) -> requests.Response:
        may_repeat = method == "GET" or "Idempotency-Key" in options.get("headers", {})
        deadline = time.monotonic() + RETRY_SECONDS
        while True:
            try:
                return self._send(method, path, options)
            except ServerUnavailable:
                if not (may_repeat and self._has_responded) or time.monotonic() > deadline:
                    raise
                time.sleep(1)

    def _send(self, method: str, path: str, options: JsonObject) -> requests.Response:
        try:
            response = self._session.request(
                method, f"{self.url}/api/v1/{path}", timeout=(10, 600), allow_redirects=False, **options
            )
        except requests.RequestException as error:
            raise ServerUnavailable(
                f"Cannot reach Nodeyard at {self.url} ({type(error).__name__}). "
                "Check NODEYARD_URL, and that the server is running."
            ) from None
        self._has_responded |= response.status_code < 500
        if response.status_code < 300:
            return response
        kind = ServerUnavailable if response.status_code in (429, 502, 503, 504) else ClientError
        if response.headers.get("Content-Type") != "application/problem+json":
            raise kind(
                f"{self.url} returned HTTP {response.status_code}, but the response is not from the Nodeyard "
                "API. Check NODEYARD_URL and any proxy in front of the server."
            )
        problem = response.json()
        field = self._name_field(problem["field"] or "")
        remedy = HOW_TO_SET_TOKEN if response.status_code == 401 else problem["remedy"]
        message = f"{problem['detail']} {remedy}"
        raise kind(f"{field}: {message}" if field else message, problem)


def _json(response: requests.Response) -> JsonObject:
    try:
        return response.json()
    except ValueError:
        raise ClientError(f"The response from {response.url} is not JSON. Check NODEYARD_URL.") from None


def _setting(name: str) -> str:
    if path := os.environ.get(f"NODEYARD_{name}_FILE"):
        return read_file(Path(path)).decode("utf-8-sig", errors="replace").strip()
    return os.environ.get(f"NODEYARD_{name}", "").strip()


def read_file(path: Path, max_bytes: int = 64 * 1024) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(max_bytes)
    except OSError as error:
        raise ClientError(f"Cannot read {path}: {error.strerror}.") from None
