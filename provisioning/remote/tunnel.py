"""HTTPS over the stream that a `dial` function returns: a socket or an SSH channel."""

import http.client
import math
import selectors
import socket
import ssl
import tempfile
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, TypeVar

import paramiko
import urllib3
from urllib3.connection import HTTPSConnection

from provisioning.errors import Failure
from provisioning.remote.ssh import SSH_ERRORS
from provisioning.remote.waiting import POLL_SECONDS, polls

Stream = socket.socket | paramiko.Channel
Dial = Callable[[], Stream]
LOOPBACK = ("127.0.0.1", "::1", "localhost")
REQUEST_SECONDS = 15
MAX_RESPONSE_BYTES = 1024 * 1024
HTTP_ERRORS = (urllib3.exceptions.HTTPError, OSError)

T = TypeVar("T")


class _InterruptibleSocket(ssl.SSLSocket):
    """A TLS socket that waits in short polls, so it can be cancelled. OpenSSL resumes a timed-out call."""

    def do_handshake(self, *arguments: Any) -> None:
        self._poll(super().do_handshake, *arguments)

    def read(self, *arguments: Any) -> bytes:
        return self._poll(super().read, *arguments)

    def send(self, *arguments: Any) -> int:
        return self._poll(super().send, *arguments)

    def _poll(self, call: Callable[..., T], *arguments: Any) -> T:
        seconds = self.gettimeout()
        self.settimeout(POLL_SECONDS)
        try:
            for _ in polls(seconds or math.inf):
                with suppress(TimeoutError):
                    return call(*arguments)
            raise TimeoutError("timed out")
        finally:
            self.settimeout(seconds)


def _client_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.sslsocket_class = _InterruptibleSocket
    return context


def client_tls(ca: str | None, certificate_and_key: str | None) -> ssl.SSLContext:
    """Build a TLS client context. If `ca` is None, the context trusts the system's CAs."""
    context = _client_context()
    try:
        context.load_default_certs() if ca is None else context.load_verify_locations(cadata=ca)
        if certificate_and_key is None:
            return context
        # OpenSSL reads a key only from a path. This file has no name, so a crash cannot leave it behind.
        with tempfile.TemporaryFile("w") as file:
            file.write(certificate_and_key)
            file.flush()
            file.seek(0)
            context.load_cert_chain(f"/dev/fd/{file.fileno()}")
    except (ssl.SSLError, ValueError, TypeError) as error:
        # The Tinkerbell client replaces this remedy with one about the stack's kubeconfig.
        raise Failure(
            f"The CA certificate, client certificate or client key cannot be used for TLS: {error}.",
            "Fix or renew the certificate on the control-plane node (with kubeadm, by running "
            "`kubeadm certs renew`), then run `adopt` again.",
        ) from None
    return context


def https_pool(dial: Dial, server_name: str, tls: ssl.SSLContext) -> urllib3.HTTPSConnectionPool:
    class Dialled(HTTPSConnection):
        def _new_conn(self) -> socket.socket:
            connection = _as_socket(dial())
            connection.settimeout(REQUEST_SECONDS)
            return connection

    pool = urllib3.HTTPSConnectionPool(server_name, ssl_context=tls, retries=False, timeout=REQUEST_SECONDS)
    pool.ConnectionCls = Dialled
    return pool


def served_certificate(dial: Dial) -> str:
    """Return a server's certificate as PEM, unverified, or "" if the handshake fails. No request is sent."""
    context = _client_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with suppress(OSError), _as_socket(dial()) as plain:
        plain.settimeout(REQUEST_SECONDS)
        with context.wrap_socket(plain) as secured:
            return ssl.DER_cert_to_PEM_cert(secured.getpeercert(binary_form=True) or b"")
    return ""


def get_unverified(dial: Dial, path: str, certificate_and_key: str) -> tuple[int, bytes]:
    """GET from a server with a self-signed certificate, such as a kubelet. Raises OSError."""
    context = client_tls(None, certificate_and_key)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with _as_socket(dial()) as plain, closing(http.client.HTTPConnection("localhost")) as connection:
        plain.settimeout(REQUEST_SECONDS)
        connection.sock = context.wrap_socket(plain)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read(MAX_RESPONSE_BYTES)
        except http.client.HTTPException as error:
            raise OSError(f"the response is not HTTP ({type(error).__name__})") from None


def _as_socket(stream: Stream) -> socket.socket:
    """Return a real socket, which TLS needs. An SSH channel is relayed through a socket pair by a thread."""
    if isinstance(stream, socket.socket):
        return stream
    tls_end, relay_end = socket.socketpair()
    start_relay(relay_end, stream)
    return tls_end


def start_relay(near: socket.socket, far: Stream) -> None:
    """Copy bytes both ways in a thread, until either side closes."""
    threading.Thread(target=_relay, args=(near, far), name="tunnel", daemon=True).start()


def _relay(near: socket.socket, far: Stream) -> None:
    with suppress(*SSH_ERRORS), near, far, selectors.DefaultSelector() as selector:
        selector.register(near, selectors.EVENT_READ, (near, far))
        selector.register(far, selectors.EVENT_READ, (far, near))
        while True:
            for key, _ in selector.select():
                source, sink = key.data
                if not (data := source.recv(65536)):
                    return
                sink.sendall(data)
