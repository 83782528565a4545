"""What a step works with: its host, the stored outputs of the run, and the log."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from django.utils import timezone

from controlplane.worker import stopping
from nodes.models import Node
from provisioning.engine import locks
from provisioning.engine.commands import Commands
from provisioning.engine.digests import Digests
from provisioning.engine.hosts import Hosts
from provisioning.engine.interruptions import Cancelled, HandOver
from provisioning.engine.lease import Lease, LeaseLost
from provisioning.engine.masking import Masker
from provisioning.engine.models import Attempt, Command, LogChunk, RunStep, StepState
from provisioning.engine.step import Needed, Step, StepRef, Verdict, name_on, names_of
from provisioning.errors import Failure
from provisioning.remote import facts
from provisioning.remote.facts import Facts
from provisioning.remote.shell import Script, Shell
from provisioning.remote.spool import Spool, blocks_of
from provisioning.remote.transfers import amount

T = TypeVar("T")
# For each node, its latest `Facts.versions_by_stamp` in any run. Asking a program for its version is slow.
_known_versions: dict[int, dict[str, str]] = {}


class Context:
    # The runner sets these before it calls a step.
    step: RunStep
    cancellable: bool

    def __init__(self, lease: Lease, requested_node_ids: Collection[int] = ()) -> None:
        self.lease, self.requested_node_ids = lease, requested_node_ids
        self.run = lease.run
        self.rows = {row.name: row for row in self.run.steps.all()}
        self.hosts = Hosts(lease)
        self.planning = self.run.plan
        self.needed_in_plan = {
            row.name for row in self.rows.values() if self.planning and row.verdict == "needed"
        }
        self.has_forecast = False  # whether the step's check has relied on `will_change`
        self.secrets: set[str] = set()  # a step adds those that it reads, so that they are masked
        self.digests = Digests(self.run)
        self.seen: dict[int, Facts] = {}
        self._fresh: set[int] = set()
        self._versions_sent: Mapping[str, str] = {}
        self._nodes: dict[int, Node] = {}
        self._visited: int | None = None
        self._read_once: dict[object, Any] = {}
        self._read_since_change: dict[object, Any] = {}
        self._read_with_facts: dict[tuple[object, int], tuple[Facts, Any]] = {}

    @property
    def attempt(self) -> Attempt:
        self.lease.flush_writes()  # this saves the attempt, so that it has an id
        return self._attempt

    @attempt.setter
    def attempt(self, attempt: Attempt) -> None:
        self._attempt = attempt

    # The host.

    @property
    def node(self) -> Node:
        node_id = self._visited or self.step.node_id or 0
        if node_id not in self._nodes:
            node = Node.objects.select_related("credential", "via").filter(pk=node_id).first()
            if node is None:
                what = "A host of this run" if self.run.scope else self.run.subject
                raise Failure(
                    f"{what} has been deleted from the inventory.",
                    "Add it to the inventory again, and start a new run.",
                )
            self._nodes[node_id] = node
        return self._nodes[node_id]

    def attach_node(self, node: Node) -> None:
        """Attach a node that this run added to the inventory to the run, and to its steps without a host.

        Call this inside `lease.fenced`.
        """
        if locks.holder(node) != self.run:
            locks.take({node: self.run})
        self.run.node = self._nodes[node.pk] = node
        self.run.save(update_fields=["node"])
        self.run.steps.filter(node=None).update(node=node)
        for row in (row for row in self.rows.values() if row.node_id in (None, node.pk)):
            row.node = node

    @contextmanager
    def visiting(self, node: Node) -> Iterator[None]:
        """Temporarily read another host as if it were the step's host."""
        before, self._visited = self._visited, node.pk
        try:
            yield
        finally:
            self._visited = before

    @property
    def shell(self) -> Shell:
        """The host's shell, for scripts that only read. Changes go through `run_command`."""
        return self.hosts.shell(self.node)

    @property
    def facts(self) -> Facts:
        if self.node.pk not in self._fresh:
            self.take_facts(self.shell.read(self.facts_script))
        return self.seen[self.node.pk]

    @property
    def facts_script(self) -> Script:
        self._versions_sent = _known_versions.get(self.node.pk, {})
        return facts.script(self._versions_sent)

    def take_facts(self, output: bytes) -> None:
        """Parse the output of the latest `facts_script`."""
        self.seen[self.node.pk] = found = facts.parse(output, self._versions_sent)
        _known_versions[self.node.pk] = found.versions_by_stamp
        self._fresh.add(self.node.pk)

    def with_facts(self, read: Callable[[Self], T]) -> T:
        """Return `read(ctx)`, and keep the result for as long as the host's facts are current."""
        facts, key = self.facts, (read, self.node.pk)
        if key not in self._read_with_facts or self._read_with_facts[key][0] is not facts:
            self._read_with_facts[key] = facts, read(self)
        result: T = self._read_with_facts[key][1]
        return result

    @contextmanager
    def leaving_alone(self, read: Callable[[Self], object]) -> Iterator[None]:
        """Keep the result of `with_facts(read)` across a command that does not touch what `read` reads."""
        key = (read, self.node.pk)
        facts, result = self._read_with_facts.get(key, (None, None))
        was_current = facts is self.facts
        yield
        if was_current:
            self._read_with_facts[key] = self.facts, result

    def forget_facts(self) -> None:
        self._fresh.clear()
        self.forget_reads()

    def until_next_change(self, read: Callable[[Self], T]) -> T:
        """Return `read(ctx)`, and keep the result until the run waits, runs a command or applies a step."""
        if read not in self._read_since_change:
            self._read_since_change[read] = read(self)
        result: T = self._read_since_change[read]
        return result

    def forget_reads(self) -> None:
        self._read_since_change.clear()

    @property
    def spool(self) -> Spool:
        return Spool(self.shell, self.run.uid, self.lease.epoch)

    def run_command(self, script: Script, *, seconds: int = 120, stoppable: bool = False) -> None:
        """Run a script that changes the host, once per attempt. A cancel stops it only if `stoppable`."""
        assert self._visited is None  # a resume looks for the command on the step's own host
        Commands(self).run(script, seconds, stoppable)

    @property
    def last_command(self) -> Command | None:
        """The latest command of the current step, in any attempt."""
        return Command.objects.filter(attempt__step=self.step.pk or 0).order_by("id").last()

    @property
    def last_command_failed(self) -> bool:
        """Whether the current step has run a command, and its latest command did not end with status 0."""
        last = self.last_command if self.step.changed else None
        return last is not None and last.exit_status != 0

    def upload(self, path: Path, sha256: str) -> None:
        """Upload a file to the host. An interrupted transfer continues where it stopped."""
        self.send(partial(blocks_of, path), path.stat().st_size, sha256)

    def send(self, content: Callable[[], Iterable[bytes]], size: int, sha256: str) -> None:
        """Like `upload`, for content that is not in a file."""
        offset = self.spool.uploaded(sha256)
        if offset < size:
            rest = f"the remaining {amount(size - offset)} of " if offset else ""
            self.log(f"Uploading {rest}{amount(size)}.")
            self.spool.send(content(), size, sha256, offset, self.raise_if_cancelled)

    # The other steps.

    @contextmanager
    def dry_run(self, rows: Mapping[str, RunStep]) -> Iterator[Callable[[Step[Any]], Verdict]]:
        """Yield a function that checks one step after another as a plan would.

        The steps do not have to be in `rows`.
        """
        real = own, _, _, _ = self.step, self.rows, self.planning, self.needed_in_plan
        self.rows, self.planning, self.needed_in_plan = dict(rows), True, set()

        def foresee(step: Step[Any]) -> Verdict:
            blank = RunStep(run=self.run, name=step.name, node_id=own.node_id, retries=own.retries)
            self.step = self.rows.setdefault(step.name, blank)
            verdict = step.verdict(self)
            if isinstance(verdict, Needed):
                self.needed_in_plan.add(step.name)
            return verdict

        try:
            yield foresee
        finally:
            self.step, self.rows, self.planning, self.needed_in_plan = real

    def will_change(self, *steps: StepRef) -> bool:
        """In a plan, whether one of these earlier steps is needed. In a real run they have been applied."""
        will = any(row.name in self.needed_in_plan for row in self._rows_of(*steps))
        self.has_forecast |= will
        return will

    def has_changed(self, *steps: StepRef) -> bool:
        return any(row.changed for row in self._rows_of(*steps))

    def has_warned(self, step: StepRef) -> bool:
        return any(row.warning for row in self._rows_of(step))

    def has_succeeded(self, step: StepRef) -> bool:
        return not self.planning and any(row.state == StepState.SUCCEEDED for row in self._rows_of(step))

    def outputs(self, step: StepRef) -> dict[str, Any]:
        """Return what that step has saved."""
        saved: Any = next((row.outputs for row in self._rows_of(step)), {})
        return dict(saved)

    @property
    def saved(self) -> dict[str, Any]:
        """The outputs that the current step has saved."""
        saved: Any = self.step.outputs
        return dict(saved)

    def _rows_of(self, *steps: StepRef) -> Iterator[RunStep]:
        """If several hosts have a step, this gives the row of the current host."""
        host = self._visited or self.step.node_id
        for name in names_of(steps):
            if row := self.rows.get(name_on(host, name)) or self.rows.get(name):
                yield row

    def once(self, read: Callable[[Self], T]) -> T:
        """Return `read(ctx)`, but call it only once in this worker's turn. For reads that take long."""
        if read not in self._read_once:
            self._read_once[read] = read(self)
        result: T = self._read_once[read]
        return result

    def remember(self, **outputs: Any) -> dict[str, Any]:
        """Store outputs of this step, and return all of its outputs.

        An output that is already stored keeps its value, so that a second attempt does not overwrite what
        `undo` needs. The output `secret`, and each text in the list `masked`, is masked in logs.
        """
        return self.save(**(outputs | self.saved))

    def save(self, **outputs: Any) -> dict[str, Any]:
        merged: Any = self.saved | outputs
        if merged != self.step.outputs:
            with self.lease.fenced():
                self.step.outputs = merged
                self.step.save(update_fields=["outputs"])
        return dict(merged)

    # The engine.

    @property
    def masker(self) -> Masker:
        outputs: Any = (row.outputs for row in self.rows.values())
        stored = (text for saved in outputs for text in (saved.get("secret", ""), *saved.get("masked", ())))
        return Masker([*self.hosts.passwords, *self.secrets, *stored])

    def log(self, line: str) -> None:
        with self.lease.fenced():
            self.log_chunk(line).save()

    def log_chunk(self, line: str) -> LogChunk:
        return LogChunk(run=self.run, attempt=self.attempt, text=self.masker.text(line) + "\n")

    @property
    def waited(self) -> float:
        """Seconds since this step first raised `Wait`."""
        since = self.step.waiting_since
        return (timezone.now() - since).total_seconds() if since else 0

    @property
    def cancelling(self) -> bool:
        return self.cancellable and self.lease.cancel_requested

    def raise_if_stopping(self) -> None:
        if self.lease.lost:
            raise LeaseLost
        if stopping.is_set():
            raise HandOver

    def raise_if_cancelled(self) -> None:
        """Raise if the run must stop. Call this often during long work that is safe to interrupt."""
        self.raise_if_stopping()
        if self.cancelling:
            raise Cancelled

    def describe_host(self) -> str:
        """Return a sentence about the current state of the run's node, for a run that stopped partway."""
        return ""

    def store_observations(self) -> None:
        """Store what was observed. Called inside `lease.fenced` at the end of a turn, except in a plan."""

    def close(self) -> None:
        self.hosts.close()
