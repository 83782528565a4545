"""Scripts that run as root on a host, for as long as the connection lasts.

A script travels on standard input, so neither its text nor its secrets reach a command line, and the
login shell, whichever it is, sees only one short, fixed command.
"""

import secrets
import selectors
import shlex
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from pathlib import Path

import paramiko

from provisioning.errors import Failure
from provisioning.remote.ssh import Connection

PREAMBLE = """set -eu
umask 022
export LC_ALL=C TZ=UTC PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin
"""
SILENCE_SECONDS = 20
MAX_OUTPUT = 16 * 1024 * 1024
SUDO_PROMPT = "nodeyard-asks-for-the-sudo-password"

_source = cache(Path.read_text)


@dataclass(frozen=True)
class Script:
    name: str
    text: str = field(repr=False)

    @classmethod
    def load(cls, path: Path, /, **variables: object) -> "Script":
        """A shell file with its variables set. They are quoted here, so they can only ever be text."""
        settings = "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in variables.items())
        return cls(path.stem, PREAMBLE + settings + _source(path))

    def __add__(self, other: "Script") -> "Script":
        return Script(other.name, self.text + other.text)


@dataclass(frozen=True)
class Result:
    status: int
    output: bytes
    errors: bytes


class _Stream:
    """One output of a command, less what a banner or a noisy profile printed before our mark."""

    def __init__(self, mark: str) -> None:
        self._mark = f"{mark}\n".encode()
        self.begun = False
        self.noise = b""
        self.kept = bytearray()

    def add(self, data: bytes) -> bytes:
        if self.begun:
            return data
        before, mark, after = (self.noise + data).partition(self._mark)
        self.begun, self.noise = bool(mark), before[-4096:]
        return after


class Shell:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.name = connection.target.name

    def read(self, script: Script) -> bytes:
        """Run a script that only looks, and return what it prints."""
        result = self.run(script)
        if result.status:
            raise self.failure(script, result)
        return result.output

    def failure(self, script: Script, result: Result) -> Failure:
        said = last_words(result.errors.decode(errors="replace")) or f"exit status {result.status}"
        return Failure(f"{script.name} failed on {self.name}: {said}.", remedy_for(said))

    def run(
        self,
        script: Script,
        *,
        data: Iterable[bytes] = (),
        on_output: Callable[[bytes], None] | None = None,
    ) -> Result:
        """`data` follows the script on standard input. `on_output` is also called, empty, in silence."""
        # In braces, a script that was cut short is a syntax error rather than half a script.
        body = f"{{\n{script.text}\n}}".encode(errors="surrogateescape")
        mark = secrets.token_hex(8)
        output, errors = _Stream(mark), _Stream(mark)
        with self.connection.session(self._command(mark, len(body))) as channel:
            channel.settimeout(SILENCE_SECONDS)
            if self._sudo_password:
                self._answer_sudo(channel, errors)
            _send(channel, chain([body], data))
            channel.shutdown_write()
            self._receive(channel, output, errors, on_output)
            if not channel.status_event.wait(SILENCE_SECONDS) or not self.connection.is_open:
                raise EOFError
            status = channel.exit_status
        if status == -1:  # the session was ended from outside, as at a shutdown
            raise self.connection.lost("the session ended before its command")
        if not output.begun:
            raise self._no_root((errors.noise + output.noise).decode(errors="replace"))
        return Result(status, bytes(output.kept), bytes(errors.kept))

    @property
    def _sudo_password(self) -> str:
        login = self.connection.target.login
        return "" if login.username == "root" else login.sudo_password or login.password

    def _command(self, mark: str, size: int) -> str:
        take_script = f"dd bs={size} count=1 iflag=fullblock status=none"
        command = f"sh -c 'echo {mark} >&2; echo {mark}; eval \"$({take_script})\"'"
        if self.connection.target.login.username == "root":
            return command
        return f"sudo -S -p {SUDO_PROMPT} {command}" if self._sudo_password else f"sudo -n {command}"

    def _answer_sudo(self, channel: paramiko.Channel, errors: _Stream) -> None:
        """Send the password only once sudo has asked, lest it become the script's input."""
        answered = False
        while not errors.begun and (data := channel.recv_stderr(4096)):
            errors.kept += errors.add(data)
            prompts = errors.noise.count(SUDO_PROMPT.encode())
            if prompts > 1:
                raise self._no_root("the sudo password is wrong")
            if prompts and not answered:
                channel.sendall(self._sudo_password.encode() + b"\n")
                answered = True

    def _receive(
        self,
        channel: paramiko.Channel,
        output: _Stream,
        errors: _Stream,
        on_output: Callable[[bytes], None] | None,
    ) -> None:
        keep = on_output or output.kept.extend
        heard_at = time.monotonic()
        with selectors.DefaultSelector() as selector:
            selector.register(channel, selectors.EVENT_READ)
            while True:
                if selector.select(0.25):
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at > SILENCE_SECONDS:
                    raise TimeoutError(f"nothing was heard for {SILENCE_SECONDS} s")
                ended = channel.eof_received or channel.closed
                keep(output.add(channel.recv(1 << 20)) if channel.recv_ready() else b"")
                if channel.recv_stderr_ready():
                    errors.kept += errors.add(channel.recv_stderr(1 << 20))
                if len(output.kept) + len(errors.kept) > MAX_OUTPUT:
                    raise Failure(f"{self.name} answered with over 16 MiB.", "Look for what fills its files.")
                if ended and not (channel.recv_ready() or channel.recv_stderr_ready()):
                    return

    def _no_root(self, said: str) -> Failure:
        username = self.connection.target.login.username
        said = last_words(said.replace(SUDO_PROMPT, "")) or "no shell was started"
        remedy = (
            "Give that user sudo without a password, add the sudo password to the credential, or use root."
        )
        if "must have a tty" in said:
            remedy = f"Add `Defaults:{username} !requiretty` to its sudoers."
        return Failure(f"{username} cannot become root on {self.name}: {said}.", remedy)


def _send(channel: paramiko.Channel, blocks: Iterable[bytes]) -> None:
    try:
        for block in blocks:
            channel.sendall(block)
    except OSError:
        if not channel.closed:  # a script that ends early closes the channel, and its result says why
            raise


def last_words(text: str) -> str:
    """The line of a program's output that best says why it failed."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    for marker in ("[ERROR", "No space left", "panic: ", "error", "Error"):
        if telling := [line for line in lines if marker in line and "stack trace" not in line]:
            return ("; ".join(telling) if marker == "[ERROR" else telling[-1])[:600].rstrip(".")
    return lines[-1][:600].rstrip(".") if lines else ""


def remedy_for(said: str) -> str:
    if "no space left" in said.lower():
        return "Free some disk space on the host, then resume."
    return "Read the step's log, mend the cause on the host, then resume."
