"""Prints a run's progress as one line per event, which reads the same in a terminal and in a CI log."""

import textwrap
import time
from collections.abc import Iterable
from datetime import datetime

from controlplane.client.connection import Connection, JsonObject
from controlplane.client.output import echo

EXIT_STATUS = {"succeeded": 0, "failed": 1, "cancelled": 3}
POLL_SECONDS = 0.5
MOST_UNSTARTED_LINES = 20
FINISHED_STEP_STATES = ("succeeded", "failed", "cancelled")
FOUND_PROBLEMS = (
    "The check found the problems above. "
    "Unless a problem names another remedy, run `repair` to fix it, or `accept-drift` to keep it."
)


class Progress:
    """Prints the progress of a run. With `to_stderr`, standard output stays free for the caller."""

    def __init__(self, api: Connection, *, to_stderr: bool, with_logs: bool = False) -> None:
        self.api, self.to_stderr, self.with_logs = api, to_stderr, with_logs
        self._printed: dict[object, object] = {}
        self._cursor = ""
        self._last_ending: dict[int, str] = {}  # by batch, when the latest child that was printed ended

    def follow(self, run_id: int) -> JsonObject:
        while True:
            run = self.api.get(f"runs/{run_id}/")
            self.report(run)
            if run["state"] in EXIT_STATUS:
                return run
            time.sleep(POLL_SECONDS)

    def report(self, run: JsonObject) -> None:
        """Print what has changed since the previous call."""
        activity = f"rollback of {run['workflow']}" if run["rollback_of"] else run["workflow"]
        title = f"{'Plan' if run['plan'] else 'Run'} {run['id']}: {activity} {run['subject']}".rstrip()
        self._print_if_new("title", f"{title} ({self.api.url}/runs/{run['id']}/)")
        if self.with_logs:
            self.print_logs(run["id"])
        if run["plan"] and run["state"] == "succeeded" and run["summary"]:
            self._plan(run)
        elif not run["plan"] or run["state"] in EXIT_STATUS:
            for step in run["steps"]:
                self._step(run, step)
            if run["children"]:
                self._children(run)
            for number in () if run["plan"] else run["parts"]:
                self._part(number)
        if run["waiting_for"]:
            self._print_if_new("waiting", f"  waiting for {run['waiting_for']}")
        if run["awaits_window"]:
            self._print_if_new("window", f"  To begin now, run `nodeyard override-window {run['id']}`.")
        if run["state"] in EXIT_STATUS:
            self._ending(run)

    def print_logs(self, run_id: int) -> None:
        while (page := self.api.get(f"runs/{run_id}/logs/", after=self._cursor))["results"]:
            self._cursor = page["cursor"]
            for chunk in page["results"]:
                echo(
                    textwrap.indent(chunk["text"], f"{chunk['node']} {chunk['step']}| "),
                    to_stderr=self.to_stderr,
                    end="",
                )

    def _print_if_new(self, topic: object, text: str) -> None:
        if self._printed.get(topic) != text:
            self._printed[topic] = text
            echo(text, to_stderr=self.to_stderr)

    def _plan(self, plan: JsonObject) -> None:
        """Print a plan's summary and changes. Nodes that have the same changes are printed together."""
        summary = plan["summary"]
        lines = [summary["text"]]
        lines += [
            f"  destructive: {one['text']}{f' (on {node})' if (node := one['node']) else ''}"
            for one in summary["destructive"]
        ]
        lines += [f"  deferred: {name} is offline" for name in summary["deferred"]]
        self._print_if_new("summary", "\n".join(lines))
        for step in plan["steps"]:
            self._step(plan, step)
        for group in summary["groups"]:
            first = self.api.get(f"runs/{group['runs'][0]}/")
            each = f" each, shown for {group['nodes'][0]}" if len(group["nodes"]) > 1 else ""
            count = f"{group['changes']} change{'s' * (group['changes'] != 1)}"
            self._print_if_new(first["id"], f"{', '.join(group['nodes'])}: {count}{each}")
            for step in first["steps"]:
                self._step(first, step)

    def _step(self, run: JsonObject, step: JsonObject, prefix: str = "") -> None:
        topic, state = (run["id"], step["name"]), step["state"]
        if state == "succeeded" and _is_read_only(run):
            if step["verdict"] == "needed" or (step["diff"] and run["plan"]):
                mark = " (cannot be undone)" if step["irreversible"] and step["verdict"] == "needed" else ""
                diff = textwrap.indent(step["diff"], " " * 13).rstrip()
                self._print_if_new(topic, f"  {step['verdict']:10} {prefix}{step['title']}{mark}\n{diff}")
        elif state in FINISHED_STEP_STATES:
            word = ("changed" if step["changed"] else "ok") if state == "succeeded" else state
            self._print_if_new(topic, f"  {word:10} {prefix}{step['title']} ({_seconds(step):.1f} s)")
        elif state in ("running", "waiting") and not _is_read_only(run):
            attempt = f" (attempt {len(step['attempts'])})" if len(step["attempts"]) > 1 else ""
            self._print_if_new(topic, f"  {'running':10} {step['title']}{attempt}")

    def _part(self, number: int) -> None:
        if self._printed.get(("state", number)) not in EXIT_STATUS:
            part = self.api.get(f"runs/{number}/")
            self._printed["state", number] = part["state"]
            self._children(part)

    def _children_with_news(self, run: JsonObject) -> Iterable[JsonObject]:
        """A batch can have 10,000 children, so all of them are listed only once it has ended."""
        query = {"parent__id": run["id"], "limit": 1000}
        if run["state"] in EXIT_STATUS:
            return self.api.paginate("runs/", query)
        running = list(self.api.paginate("runs/", query | {"state": "running"}))
        waiting = self.api.get("runs/", parent__id=run["id"], state="waiting")["results"]
        since: str = self._last_ending.get(run["id"]) or run["created_at"]
        ended = list(self.api.paginate("runs/", query | {"finished_after": since}))
        endings = (one["finished_at"] for one in ended)
        self._last_ending[run["id"]] = max(endings, key=datetime.fromisoformat, default=since)
        return {one["id"]: one for one in (*running, *waiting, *ended)}.values()

    def _children(self, run: JsonObject) -> None:
        children = sorted(self._children_with_news(run), key=lambda one: one["id"])
        if (unstarted := sum(map(_never_started, children))) > MOST_UNSTARTED_LINES:
            self._print_if_new(
                ("unstarted", run["id"]), f"  cancelled  {unstarted} runs that had not started"
            )
            children = [child for child in children if not _never_started(child)]
        for child in children:
            name, state = child["subject"], child["state"]
            if state == "queued" or self._printed.get(("state", child["id"])) == state:
                continue
            self._printed["state", child["id"]] = state
            self._print_if_new(
                child["id"], f"  {state:10} {name} (run {child['id']}) {child['error'] or ''}".rstrip()
            )
            if _is_read_only(run) and state in EXIT_STATUS:
                for step in self.api.get(f"runs/{child['id']}/")["steps"]:
                    self._step(child, step, f"{name}: ")

    def _ending(self, run: JsonObject) -> None:
        lines = [f"Warning: {warning}" for warning in run["warnings"]]
        lines += [f"Error: {one['cause']} {one['remedy']}" for one in run["problems"]]
        self._print_if_new("ending", "\n".join([*lines, _closing_line(run)]))


def _never_started(run: JsonObject) -> bool:
    return run["state"] == "cancelled" and not run["started_at"]


def _is_read_only(run: JsonObject) -> bool:
    return bool(run["plan"] or run.get("only_reads"))


def _seconds(step: JsonObject) -> float:
    attempts = [one for one in step["attempts"] if one["finished_at"]]
    if not attempts:
        return 0
    first, last = attempts[0]["started_at"], attempts[-1]["finished_at"]
    return (datetime.fromisoformat(last) - datetime.fromisoformat(first)).total_seconds()


def _closing_line(run: JsonObject) -> str:
    number = run["id"]
    if run["state"] != "succeeded":
        cannot_resume = run["plan"] or any(one.get("code") == "plan-outdated" for one in run["problems"])
        hint = f" To see the log, run `nodeyard logs {number}`. To continue, run `nodeyard resume {number}`."
        return f"{run['state'].capitalize()}.{'' if cannot_resume else hint}"
    if run.get("only_reads"):
        scope = " in what it could read (see the warnings above)" if run["warnings"] else ""
        return FOUND_PROBLEMS if run["changed"] else f"The check found no drift{scope}."
    if not (run["changed"] or (run["summary"] or {}).get("deferred")):
        return "Nothing would change." if run["plan"] else "Succeeded, and nothing needed to change."
    if not run["plan"]:
        return "Succeeded."
    approval = run["approval"] or {}
    if approval.get("state") == "declined":
        return f"{approval['by']} has declined this plan, so it cannot be applied."
    how_to_apply = f"To apply this plan, run `nodeyard run --from-plan {number}`."
    if approval.get("state") == "needed":
        return (
            f"Another operator must first approve this plan with `nodeyard approve {number}`. {how_to_apply}"
        )
    return how_to_apply
