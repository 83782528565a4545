"""A POST to a target that a user chose. What its name resolves to is judged, and that is what is dialled."""

import ipaddress
import re
import socket
import ssl
import threading
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from provisioning.errors import Failure, Transient

SECONDS = 10
# Clouds' metadata services outside the link-local ranges.
METADATA = {ipaddress.ip_address("fd00:ec2::254"), ipaddress.ip_address("100.100.100.200")}


def is_local(text: str) -> bool:
    address = ipaddress.ip_address(text.partition("%")[0])
    address = getattr(address, "ipv4_mapped", None) or address
    is_this_machine = address.is_loopback or address.is_unspecified
    return is_this_machine or address.is_link_local or address.is_multicast or address in METADATA


@dataclass(frozen=True)
class Target:
    host: str
    port: int
    path: str
    uses_tls: bool
    allow_local: bool

    @classmethod
    def of(cls, url: str, *, allow_local: bool) -> "Target":
        """Asks no name server. No error quotes the URL, which may be a secret."""
        try:
            parts = urlsplit(url)
            host, port = parts.hostname or "", parts.port
            is_plain = re.fullmatch(r"https?://[!-~]+", url) and parts.username is None and port != 0
        except ValueError:
            is_plain = False
        if not (is_plain and re.fullmatch(r"[\w:-]{1,63}(\.[\w-]{1,63}){0,10}\.?", host)):
            raise Failure("This is not a URL to send to.", "Write it as https://host/path, without a login.")
        uses_tls = parts.scheme == "https"
        path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        target = cls(host, port or (443 if uses_tls else 80), path, uses_tls, allow_local)
        with suppress(OSError):
            is_localhost = f".{host.rstrip('.')}".endswith(".localhost")
            target._judged("127.0.0.1" if is_localhost else host, socket.AI_NUMERICHOST)
        return target

    def _judged(self, host: str, flags: int = 0) -> list[str]:
        found = [
            str(info[4][0]) for info in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM, flags=flags)
        ]
        if not self.allow_local and any(map(is_local, found)):
            cause = f"{self.host} is a loopback or link-local address."
            raise Failure(cause, "If that is meant, an admin can set allow_local.")
        return found

    def post(self, body: bytes, headers: Mapping[str, str]) -> int:
        """The answer's status. Its body is not read, and no proxy is used."""
        headers = {"Content-Type": "application/json", "User-Agent": "nodeyard", **headers}
        try:
            with (
                self._dial() as plain,
                plain.dup() as handle,
                closing(HTTPConnection(self.host, self.port)) as http,
            ):
                # A timeout is for each read, and a target may answer a byte at a time.
                watchdog = threading.Timer(SECONDS, _cut, [handle])
                watchdog.start()
                try:
                    http.default_port = 443 if self.uses_tls else 80
                    http.sock = self._wrapped(plain)
                    http.request("POST", self.path, body, dict(headers))
                    return http.getresponse().status
                finally:
                    watchdog.cancel()
        except (OSError, HTTPException) as error:
            why = getattr(error, "strerror", None) or type(error).__name__
            raise Transient(f"{self.host} does not answer: {why}.", "Check the URL and the target.") from None

    def _dial(self) -> socket.socket:
        *others, last = self._judged(self.host)[:3]
        for address in others:
            with suppress(OSError):
                return socket.create_connection((address, self.port), SECONDS)
        return socket.create_connection((last, self.port), SECONDS)

    def _wrapped(self, plain: socket.socket) -> socket.socket:
        return (
            ssl.create_default_context().wrap_socket(plain, server_hostname=self.host)
            if self.uses_tls
            else plain
        )


def _cut(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
