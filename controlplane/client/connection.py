"""Requests to a Nodeyard, with its refusals as one line."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import requests

DEFAULT_URL = "http://127.0.0.1:8000"
PATIENCE_SECONDS = 60  # for a server that restarts, or a token that has reached its rate

Answer = dict[str, Any]


class Refused(Exception):
    def __init__(self, message: str, problem: Answer | None = None) -> None:
        super().__init__(message)
        self.problem = problem or {"detail": message}


class NoAnswer(Refused):
    pass


class Connection:
    def __init__(self, url: str | None = None) -> None:
        self.url = (url or _setting("URL") or DEFAULT_URL).rstrip("/")
        if not self.url.startswith(("http://", "https://")):
            raise Refused(f"{self.url} is not a URL. Write NODEYARD_URL as https://nodeyard.example.com.")
        token = _setting("TOKEN")
        if not (token and token.isascii() and token.isprintable()):
            raise Refused("Set NODEYARD_TOKEN or NODEYARD_TOKEN_FILE to a token from the page API tokens.")
        self._session, self._has_answered = requests.Session(), False
        self._session.headers["Authorization"] = f"Bearer {token}"
        self._session.auth = lambda request: request  # or ~/.netrc would replace the token

    def get(self, path: str, **query: Any) -> Answer:
        return _json(self.request("GET", path, params=query))

    def post(self, path: str, **options: Any) -> Answer:
        return _json(self.request("POST", path, **options))

    def every(self, path: str, query: Answer) -> Iterator[Answer]:
        """Only the cursor is taken from `next`, so the token goes to no address but ours."""
        while True:
            page = self.get(path, **query)
            yield from page["results"]
            if not page["next"]:
                return
            query = query | {"cursor": parse_qs(urlsplit(page["next"]).query)["cursor"][0]}

    def request(self, method: str, path: str, **options: Any) -> requests.Response:
        may_repeat = method == "GET" or "Idempotency-Key" in options.get("headers", {})
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return self._once(method, path, options)
            except NoAnswer:
                if not (may_repeat and self._has_answered) or time.monotonic() > deadline:
                    raise
                time.sleep(1)

    def _once(self, method: str, path: str, options: Answer) -> requests.Response:
        try:
            response = self._session.request(
                method, f"{self.url}/api/v1/{path}", timeout=(10, 600), allow_redirects=False, **options
            )
        except requests.RequestException as error:
            raise NoAnswer(
                f"{self.url} does not answer ({type(error).__name__}). Check NODEYARD_URL."
            ) from None
        self._has_answered |= response.status_code < 500
        if response.status_code < 300:
            return response
        kind = NoAnswer if response.status_code in (429, 502, 503, 504) else Refused
        if response.headers.get("Content-Type") != "application/problem+json":
            raise kind(
                f"{self.url} answered {response.status_code}, and not as Nodeyard does. Check NODEYARD_URL."
            )
        problem = response.json()
        field = f"{problem['field']}: " if problem["field"] else ""
        raise kind(f"{field}{problem['detail']} {problem['remedy']}", problem)


def _json(response: requests.Response) -> Answer:
    try:
        return response.json()
    except ValueError:
        raise Refused(f"{response.url} did not answer with JSON. Check NODEYARD_URL.") from None


def _setting(name: str) -> str:
    if path := os.environ.get(f"NODEYARD_{name}_FILE"):
        return read_file(Path(path)).decode("utf-8-sig", errors="replace").strip()
    return os.environ.get(f"NODEYARD_{name}", "").strip()


def read_file(path: Path, most: int = 64 * 1024) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise Refused(f"{path} cannot be read: {error.strerror}.") from None
