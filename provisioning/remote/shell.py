"""Running scripts as root on a host. A script ends when its SSH connection does.

A script is sent on standard input, so neither its text nor its secrets appear on a command line. The
user's login shell, whichever shell it is, only runs one fixed command.
"""

import re
import secrets
import selectors
import shlex
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from provisioning.errors import Failure
from provisioning.remote import waiting
from provisioning.remote.ssh import Connection
from provisioning.remote.transfers import PIECE, Transfer

PREAMBLE = """set -eu
umask 022
export LC_ALL=C TZ=UTC PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin
"""
SILENCE_SECONDS = 20
SLOW_REMEDY = (
    "Check the network connection to the host, or lower the parallelism if a batch shares that connection. "
    "Resuming the run continues the upload where it stopped."
)
MAX_OUTPUT = 16 * 1024 * 1024
# It must not end in a hexadecimal digit, which `_Stream` would hold back as the possible start of a marker.
SUDO_PROMPT = "nodeyard-asks-for-the-sudo-password:"
NO_STATUS = -1
INTERRUPTED_STATUSES = (NO_STATUS, 128 + signal.SIGHUP, 128 + signal.SIGTERM)  # as when the host shuts down

_source = cache(Path.read_text)


@dataclass(frozen=True)
class Script:
    name: str
    text: str = field(repr=False)

    @classmethod
    def inline(cls, name: str, text: str, /, **variables: object) -> "Script":
        """Return a script that stops at its first error. The variables are quoted, so they stay text."""
        settings = "".join(f"{key}={shlex.quote(str(value))}\n" for key, value in variables.items())
        return cls(name, PREAMBLE + settings + text)

    @classmethod
    def load(cls, path: Path, /, **variables: object) -> "Script":
        return cls.inline(path.stem, _source(path), **variables)

    def __add__(self, other: "Script") -> "Script":
        return Script(other.name, self.text + other.text)


@dataclass(frozen=True)
class Result:
    status: int
    output: bytes
    errors: bytes


class _Stream:
    """A session's stdout or stderr. Each script's output ends with a marker and a 3-character exit status."""

    def __init__(self, mark: str) -> None:
        self._mark = mark.encode()
        self._unread = b""
        self.status: int | None = None

    def take(self, arrived: bytes) -> bytes:
        """Return more of the current script's output, holding back bytes that may start the marker."""
        self._unread += arrived
        if self.status is not None:
            return b""
        answer, mark, after = self._unread.partition(self._mark)
        if len(after) >= 3:
            self.status, self._unread = int(after[:3]), after[3:]
            return answer
        begun = (size for size in range(len(self._mark), 0, -1) if answer.endswith(self._mark[:size]))
        certain = len(answer) - (0 if mark else next(begun, 0))
        self._unread = self._unread[certain:]
        return answer[:certain]


class _Session:
    """A root shell that runs one script after another, so each script costs one round trip and no sudo."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._login = connection, connection.target.login
        mark = secrets.token_hex(8)
        self._output, self._errors = _Stream(mark), _Stream(mark)
        self._is_root = False
        self._noise = b""  # output from a login banner, a shell profile or sudo
        self.channel = connection.start(self._command(mark))
        self.channel.settimeout(SILENCE_SECONDS)

    @property
    def has_ended(self) -> bool:
        return bool(self.channel.closed or self.channel.eof_received)

    def run(
        self,
        script: Script,
        data: Iterable[bytes],
        upload: Transfer,
        on_output: Callable[[bytes], None] | None,
    ) -> Result:
        # The braces make a truncated script a syntax error, so that half a script never runs.
        body = f"{{\n{script.text}\n}}{'' if data else ' </dev/null'}".encode(errors="surrogateescape")
        if not self._is_root and self._sudo_password:
            waiting.interruptible(self._answer_sudo)
        try:
            self.channel.sendall(f"{len(body)} {'last' if data else ''}\n".encode() + body)
            for block in data:
                self._upload(block, upload)
        except OSError:
            if not self.channel.closed:  # a script that ends early closes the channel; its result says why
                raise
        if data:
            self.channel.shutdown_write()
        if not self._is_root:
            self._await_greeting()
        result = self._receive(on_output)
        if result.status in INTERRUPTED_STATUSES:
            raise self._connection.lost("the session closed before the command finished")
        return result

    def _upload(self, block: bytes, upload: Transfer) -> None:
        def send() -> None:
            for start in range(0, len(block), PIECE):
                self.channel.sendall(piece := block[start : start + PIECE])
                upload.advance(len(piece))

        waiting.supervisor().raise_if_interrupted()
        try:
            upload.wait(send)
        except OSError:
            raise
        except BaseException:
            self._connection.close()  # closing only the channel would queue behind the stalled write
            raise

    @property
    def _sudo_password(self) -> str:
        return (self._login.sudo_password or self._login.password) if self._uses_sudo else ""

    @property
    def _uses_sudo(self) -> bool:
        return self._login.becomes_root and self._login.username != "root"

    def _command(self, mark: str) -> str:
        # The marker is passed in two halves, so that a script that lists command lines does not print it.
        end = f'said=$(printf %s%s%3d {mark[:8]} {mark[8:]} $?); printf %s "$said" >&2; printf %s "$said"'
        script = '(eval "$(dd bs=$size count=1 iflag=fullblock status=none)")'
        command = f"sh -c '{end}; while read -r size last; do {script}; {end}; [ -z $last ] || break; done'"
        if not self._uses_sudo:
            return command
        return f"sudo -S -p {SUDO_PROMPT} {command}" if self._sudo_password else f"sudo -n {command}"

    def _answer_sudo(self) -> None:
        """Send the password only after sudo prompts for it. Otherwise it would become the script's input."""
        answered = False
        while self._errors.status is None and (data := self.channel.recv_stderr(4096)):
            self._noise = (self._noise + self._errors.take(data))[-4096:]
            prompts = self._noise.count(SUDO_PROMPT.encode())
            if prompts > 1:
                raise self._no_root("the sudo password is wrong")
            if prompts and not answered:
                self.channel.sendall(self._sudo_password.encode() + b"\n")
                answered = True

    def _await_greeting(self) -> None:
        greeting = self._receive(None)
        if greeting.status == NO_STATUS:
            if not self.channel.status_event.wait(SILENCE_SECONDS) or self.channel.exit_status == NO_STATUS:
                raise EOFError
            output = (self._noise + greeting.errors)[-4096:] + greeting.output[-4096:]
            raise self._no_root(output.decode(errors="replace"))
        self._is_root = True

    def _receive(self, on_output: Callable[[bytes], None] | None) -> Result:
        channel, output, errors = self.channel, bytearray(), bytearray()
        keep = on_output or output.extend
        began = heard_at = time.monotonic()
        with selectors.DefaultSelector() as selector:
            selector.register(channel, selectors.EVENT_READ)
            while True:
                ended = channel.eof_received or channel.closed
                keep(self._output.take(channel.recv(1 << 20) if channel.recv_ready() else b""))
                errors += self._errors.take(
                    channel.recv_stderr(1 << 20) if channel.recv_stderr_ready() else b""
                )
                if len(output) + len(errors) > MAX_OUTPUT:
                    cause = f"A script on {self._connection.target.name} printed more than 16 MiB of output."
                    raise Failure(cause, "Check the host for unusually large configuration files.")
                if (status := self._output.status) is not None and self._errors.status is not None:
                    self._output.status = self._errors.status = None
                    return Result(status, bytes(output), bytes(errors))
                if ended and not (channel.recv_ready() or channel.recv_stderr_ready()):
                    return Result(NO_STATUS, bytes(output), bytes(errors))
                if selector.select(waiting.POLL_SECONDS):
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at > SILENCE_SECONDS:
                    raise TimeoutError(f"the host sent nothing for {SILENCE_SECONDS} s")
                if not on_output and time.monotonic() - began > waiting.GRACE_SECONDS:
                    waiting.supervisor().raise_if_interrupted()

    def _no_root(self, output: str) -> Failure:
        username = self._login.username
        reason = error_summary(output.replace(SUDO_PROMPT, "")) or "no shell was started"
        if re.search(r"(?i)password (has |is )?expired|change your password immediately", output):
            name = self._connection.target.name
            return Failure(
                f"The password of the user {username} on {name} has expired, so the host runs no command.",
                f"Log in to {name} as {username} and change the password, or turn its expiry off with "
                f"`chage -d $(date +%F) -M -1 {username}`. If the credential has that password, "
                "update it too.",
            )
        if not self._login.becomes_root:
            cause = f"The user {username} cannot run commands on {self._connection.target.name}: {reason}."
            return Failure(cause, "Give that user a shell, or make the change on the host yourself.")
        remedy = (
            "Give that user passwordless sudo, add the sudo password to the credential, or log in as root."
        )
        if "must have a tty" in reason:
            remedy = f"Add `Defaults:{username} !requiretty` to the host's sudoers file."
        return Failure(
            f"The user {username} cannot become root on {self._connection.target.name}: {reason}.", remedy
        )


class Shell:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.name = connection.target.name
        self._idle: list[_Session] = []  # concurrent threads each get a separate session

    def read(self, script: Script) -> bytes:
        """Run a read-only script and return its standard output."""
        result = self.run(script)
        if result.status:
            raise self.failure(script, result)
        return result.output

    def failure(self, script: Script, result: Result) -> Failure:
        reason = error_summary(result.errors.decode(errors="replace")) or f"exit status {result.status}"
        return Failure(f"The script {script.name} failed on {self.name}: {reason}.", remedy_for(reason))

    def run(
        self,
        script: Script,
        *,
        data: Iterable[bytes] = (),
        upload: Transfer | None = None,
        on_output: Callable[[bytes], None] | None = None,
    ) -> Result:
        """Run a script. `data` is sent as its standard input, and `upload` tracks the progress of that data.

        `on_output` receives output as it arrives, and is called with no bytes while there is none. If it is
        given, a cancel ends the script only when `on_output` raises.
        """
        upload = upload or self.new_upload()
        with self.connection.closing_on_error(), ExitStack() as unless_idle:
            session = self._take_session()
            unless_idle.enter_context(session.channel)
            result = session.run(script, data, upload, on_output)
            if not data:
                self._idle.append(session)
                unless_idle.pop_all()
            return result

    def new_upload(self, size: int | None = None, done: int = 0) -> Transfer:
        return Transfer(f"upload to {self.name}", SLOW_REMEDY, size=size, done=done)

    def _take_session(self) -> _Session:
        with suppress(IndexError):
            while (session := self._idle.pop()).has_ended:
                session.channel.close()
            return session
        return _Session(self.connection)


def error_summary(text: str) -> str:
    """Return the line of a program's output that best explains why the program failed."""
    lines = [line.strip() for line in text.splitlines() if line.strip() and "stack trace" not in line]
    for marker in ("[ERROR", "No space left", "panic: ", "error", "Error"):
        if matches := [line for line in lines if marker in line]:
            return ("; ".join(matches) if marker == "[ERROR" else matches[-1])[:600].rstrip(".")
    return lines[-1][:600].rstrip(".") if lines else ""


def remedy_for(reason: str) -> str:
    if "no space left" in reason.lower():
        return "Free some disk space on the host, then resume the run."
    return "Read the step's log, fix the cause on the host, then resume the run."
