"""Commands that keep running when the SSH connection drops.

Each command is a transient systemd unit. Its output and exit status go to a spool folder on the host.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from provisioning.errors import Transient
from provisioning.remote.shell import Result, Script, Shell

SH = Path(__file__).parent / "sh"
ROOT = "/var/lib/nodeyard"
HEAD_BYTES, TAIL_BYTES = 512 * 1024, 256 * 1024
CUT = b"\0cut\0"  # supervisor.sh writes this between the head and the tail of truncated output
FOLLOW_SECONDS = 5  # short, so that a command without output is not mistaken for a dead connection
FENCED, BUSY = 90, 91


class Fenced(Exception):
    """The host rejected this worker, because a newer worker has taken over the run."""


class State(StrEnum):
    RUNNING = "running"
    EXITED = "exited"
    ABSENT = "absent"  # never started, and the fence prevents it from starting later
    REBOOTED = "rebooted"
    KILLED = "killed"


@dataclass(frozen=True)
class Report:
    state: State
    status: int | None = None
    afterwards: bytes = b""


@dataclass(frozen=True)
class Spool:
    """The commands of one run on one host. Command numbers increase, and each number starts at most once."""

    shell: Shell
    run: str
    epoch: int

    def follow(
        self,
        command: int,
        unit: str,
        offset: int,
        on_output: Callable[[bytes], None],
        *,
        afterwards: Script,
        launch: Script | None = None,
        seconds: int = 0,
        stop: bool = False,
    ) -> Report:
        """Stream a command's output for a few seconds, after launching or stopping it if requested."""
        script = self._fence(command)
        if launch:
            script += Script.load(
                SH / "launch.sh",
                unit=unit,
                script=launch.text,
                supervisor=Script.load(SH / "supervisor.sh").text,
                seconds=seconds,
                head_bytes=HEAD_BYTES,
                tail_bytes=TAIL_BYTES,
            )
        script += Script.load(SH / "follow.sh", unit=unit, offset=offset, seconds=FOLLOW_SECONDS, stop=stop)
        named = Script(launch.name if launch else "follow", (script + afterwards).text)
        first_line, _, rest = self._run(named, on_output=on_output).errors.partition(b"\n")
        state, _, status = first_line.decode(errors="replace").partition(" ")
        if state not in list(State):
            raise Transient(
                f"{self.shell.name} reported no valid state for the command {unit}: {first_line!r}.",
                "Resume the run.",
            )
        return Report(State(state), int(status) if status else None, rest)

    def discard(self, command: int, unit: str) -> None:
        self._run(self._fence(command) + Script.load(SH / "discard.sh", unit=unit))

    def uploaded(self, sha256: str) -> int:
        return int(self._run(self._upload_script(sha256, 0)).output)

    def send(
        self,
        content: Iterable[bytes],
        size: int,
        sha256: str,
        offset: int,
        raise_if_cancelled: Callable[[], None],
    ) -> None:
        def rest() -> Iterator[bytes]:
            position = 0
            for block in content:
                raise_if_cancelled()
                yield block[max(offset - position, 0) :]
                position += len(block)

        upload = self.shell.new_upload(size, offset)
        self._run(self._upload_script(sha256, offset), data=upload.gzipped(rest()), upload=upload)
        upload.finish()

    def _upload_script(self, sha256: str, offset: int) -> Script:
        return self._fence(0) + Script.load(SH / "upload.sh", sha256=sha256, offset=offset)

    def _fence(self, command: int) -> Script:
        return Script.load(SH / "fence.sh", root=ROOT, run=self.run, epoch=self.epoch, command=command)

    def _run(self, script: Script, **options: Any) -> Result:
        result = self.shell.run(script, **options)
        if result.status == FENCED:
            raise Fenced
        if result.status == BUSY:
            raise Transient(
                f"A command from an earlier run is still running on {self.shell.name}.",
                "Wait for the command to finish, or stop it on the host (find it with `systemctl "
                "list-units 'nodeyard-*'`). Then resume the run.",
            )
        if result.status:
            raise self.shell.failure(script, result)
        return result


def blocks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(256 * 1024):
            yield block


def upload_path(sha256: str) -> str:
    return f"{ROOT}/uploads/{sha256}"
