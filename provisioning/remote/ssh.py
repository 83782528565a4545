"""An authenticated SSH connection, directly or through jump hosts."""

import io
import socket
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import paramiko

from provisioning.errors import Failure, Unreachable
from provisioning.remote.waiting import POLL_SECONDS, interruptible, polls

CONNECT_SECONDS = 10
# By default sshd starts dropping connections at 10 unauthenticated ones (MaxStartups).
# With this limit, three workers together stay below that.
HANDSHAKES_PER_SERVER = 3
SSH_ERRORS = (OSError, EOFError, paramiko.SSHException)
KEY_CLASSES = (paramiko.Ed25519Key, paramiko.ECDSAKey, paramiko.RSAKey)

_handshakes: dict[tuple[object, ...], threading.Semaphore] = defaultdict(
    lambda: threading.Semaphore(HANDSHAKES_PER_SERVER)
)


class ForwardingForbidden(Failure):
    pass


class LoginRefused(Failure):
    pass


@dataclass(frozen=True)
class Login:
    name: str
    username: str
    private_key: str = field(default="", repr=False)
    certificate: str = ""
    password: str = field(default="", repr=False)
    sudo_password: str = field(default="", repr=False)
    second_key: str = field(default="", repr=False)  # during a rotation, a host may accept only this key
    becomes_root: bool = True


@dataclass(frozen=True)
class Target:
    name: str
    address: str
    port: int
    login: Login
    host_key: str
    # Called before login if the host presents a key other than `host_key`. Raises unless that key is trusted.
    on_unknown_key: Callable[[str], None] = field(compare=False)
    via: "Target | None" = None

    def __str__(self) -> str:
        return f"{self.name} ({self.address} port {self.port}{f', via {self.via.name}' if self.via else ''})"

    @property
    def route(self) -> tuple[object, ...]:
        return (*(self.via.route if self.via else ()), self.address, self.port)


class Connection:
    def __init__(self, target: Target) -> None:
        self.target = target
        self._jump = Connection(target.via) if target.via else None
        self._transport: paramiko.Transport | None = None
        self.is_first_key_accepted = False
        try:
            self._connect()
        except BaseException:
            self.close()
            raise

    def _connect(self) -> None:
        slots = _handshakes[self.target.route]
        # If the server is down, each handshake takes a whole timeout, so the wait for a slot is limited.
        if not any(slots.acquire(timeout=POLL_SECONDS) for _ in polls(3 * CONNECT_SECONDS)):
            raise self.lost("too many other connections to this host are still being set up")
        try:
            self._log_in()
        except SSH_ERRORS as error:
            raise self.lost(error) from None
        finally:
            slots.release()

    def _log_in(self) -> None:
        target = self.target
        transport = self._transport = paramiko.Transport(self._dial())
        transport.banner_timeout = CONNECT_SECONDS
        options = transport.get_security_options()
        pinned_type = target.host_key.partition(" ")[0].replace("ssh-rsa", "rsa-sha2") or "ssh-ed25519"
        options.key_types = sorted(options.key_types, key=lambda name: not name.startswith(pinned_type))
        interruptible(partial(transport.start_client, timeout=2 * CONNECT_SECONDS))
        key = transport.get_remote_server_key()
        presented = f"{key.get_name()} {key.get_base64()}"
        if presented != target.host_key:
            target.on_unknown_key(presented)
        interruptible(partial(self._authenticate, transport))
        transport.set_keepalive(30)

    def _dial(self) -> socket.socket | paramiko.Channel:
        if self._jump:
            return self._jump.forward(self.target.address, self.target.port)
        return dial(self.target.address, self.target.port)

    def _authenticate(self, transport: paramiko.Transport) -> None:
        login = self.target.login

        def offer_key(text: str) -> None:
            transport.auth_publickey(login.username, _load_key(login, text))
            self.is_first_key_accepted |= text == login.private_key

        attempts: list[Callable[[], object]] = [
            partial(offer_key, text) for text in (login.private_key, login.second_key) if text
        ]
        if login.password:
            attempts.append(lambda: transport.auth_password(login.username, login.password))
        for attempt in attempts:
            try:
                attempt()
            except paramiko.AuthenticationException as error:
                # paramiko also raises AuthenticationException when the connection drops during login.
                if "timeout" in str(error) or "transport shut down" in str(error):
                    raise
            if transport.is_authenticated():
                return
        raise LoginRefused(
            f"{self.target} refused the credential {login.name} for the user {login.username}.",
            "Add the credential's public key to that user's authorized_keys file, "
            "or choose another credential.",
        )

    @property
    def transport(self) -> paramiko.Transport:
        assert self._transport
        return self._transport

    @property
    def is_open(self) -> bool:
        return self.transport.is_active()

    def lost(self, reason: object) -> Unreachable:
        why = getattr(reason, "strerror", None) or str(reason) or "the connection was closed"
        return Unreachable(
            f"Cannot reach {self.target} over SSH: {why.rstrip('.')}.",
            "Check the address and port, and that the host is up and runs sshd.",
        )

    @contextmanager
    def closing_on_error(self) -> Iterator[None]:
        """On any connection error inside the block, close the connection and raise Unreachable."""
        try:
            yield
        except SSH_ERRORS as error:
            self.close()
            raise self.lost(error) from None

    def start(self, command: str) -> paramiko.Channel:
        return interruptible(partial(self._start, command))

    def _start(self, command: str) -> paramiko.Channel:
        channel = self.transport.open_session(timeout=CONNECT_SECONDS)
        watchdog = threading.Timer(CONNECT_SECONDS, self.close)  # exec_command has no timeout
        watchdog.start()
        try:
            channel.exec_command(command)
        finally:
            watchdog.cancel()
        return channel

    def forward(self, address: str, port: int, seconds: float = CONNECT_SECONDS) -> paramiko.Channel:
        """Open a TCP connection from the host to an address. Raises OSError if nothing responds there."""
        ends = (address, port), ("127.0.0.1", 0)
        try:
            return interruptible(partial(self.transport.open_channel, "direct-tcpip", *ends, timeout=seconds))
        except paramiko.ChannelException as error:
            if error.code == paramiko.common.OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED:
                raise ForwardingForbidden(
                    f"sshd on {self.target.name} does not allow forwarding to {address} port {port}.",
                    "Allow it with AllowTcpForwarding and PermitOpen in that host's sshd_config.",
                ) from None
            raise ConnectionError(f"{self.target.name} cannot connect to {address} port {port}") from None
        except SSH_ERRORS as error:
            if not self.is_open:
                raise self.lost(error) from None
            raise ConnectionError(f"{self.target.name} gets no response from {address} port {port}") from None

    def close(self) -> None:
        # Close the jump host first: closing a channel writes to it, which blocks behind a stalled upload.
        if self._jump:
            self._jump.close()
        if self._transport:
            self._transport.close()


def dial(address: str, port: int) -> socket.socket:
    connection = interruptible(partial(socket.create_connection, (address, port), timeout=CONNECT_SECONDS))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # a command takes 4 ms instead of 44 ms
    return connection


def _load_key(login: Login, text: str) -> paramiko.PKey:
    # paramiko detects a key's type only when it loads a file, and this key must not be written to disk.
    for key_class in KEY_CLASSES:
        try:
            key = key_class.from_private_key(io.StringIO(text))
        except (paramiko.SSHException, ValueError):
            continue
        if login.certificate and text == login.private_key:
            key.load_certificate(login.certificate)
        return key
    raise Failure(
        f"The private key of the credential {login.name} cannot be loaded.",
        "Edit the credential and give it an Ed25519, ECDSA or RSA key.",
    )
