"""Following a run until it ends: a line for each thing that happens, so it reads the same in a CI log."""

import textwrap
import time
from datetime import datetime

from controlplane.client.connection import Answer, Connection
from controlplane.client.output import say

EXIT_STATUS = {"succeeded": 0, "failed": 1, "cancelled": 3}
POLL_SECONDS = 0.5
STEP_IS_OVER = ("succeeded", "failed", "cancelled")
FOUND_PROBLEMS = "The check found the problems above. For drift, run `repair` or `accept-drift`."


class Progress:
    """With `aside`, it leaves standard output to the caller."""

    def __init__(self, api: Connection, *, aside: bool, with_logs: bool = False) -> None:
        self.api, self.aside, self.with_logs = api, aside, with_logs
        self._told: dict[object, object] = {}
        self._cursor = ""

    def follow(self, run_id: int) -> Answer:
        while True:
            run = self.api.get(f"runs/{run_id}/")
            self.tell(run)
            if run["state"] in EXIT_STATUS:
                return run
            time.sleep(POLL_SECONDS)

    def tell(self, run: Answer) -> None:
        """What is new since the last time."""
        subject = run["hardware"] or run["node"] or run["cluster"] or ""
        activity = f"rollback of {run['workflow']}" if run["rollback_of"] else run["workflow"]
        title = f"{'Plan' if run['plan'] else 'Run'} {run['id']}: {activity} {subject}".rstrip()
        self._once("title", f"{title} ({self.api.url}/runs/{run['id']}/)")
        if self.with_logs:
            self.print_logs(run["id"])
        if run["plan"] and run["state"] == "succeeded" and run["summary"]:
            self._plan(run)
        elif not run["plan"] or run["state"] in EXIT_STATUS:
            for step in run["steps"]:
                self._step(run, step)
            if run["children"]:
                self._children(run)
        if run["waiting_for"]:
            self._once("waiting", f"  waiting for {run['waiting_for']}")
        if run["state"] in EXIT_STATUS:
            self._ending(run)

    def print_logs(self, run_id: int) -> None:
        while (page := self.api.get(f"runs/{run_id}/logs/", after=self._cursor))["results"]:
            self._cursor = page["cursor"]
            for chunk in page["results"]:
                say(
                    textwrap.indent(chunk["text"], f"{chunk['node']} {chunk['step']}| "),
                    aside=self.aside,
                    end="",
                )

    def _once(self, topic: object, text: str) -> None:
        if self._told.get(topic) != text:
            self._told[topic] = text
            say(text, aside=self.aside)

    def _plan(self, plan: Answer) -> None:
        """Its summary, then the changes: once for all of a batch's nodes that have the same."""
        summary = plan["summary"]
        lines = [summary["text"]]
        lines += [
            f"  destructive: {one['text']}{f' (on {node})' if (node := one['node']) else ''}"
            for one in summary["destructive"]
        ]
        lines += [f"  deferred: {name} does not answer" for name in summary["deferred"]]
        self._once("summary", "\n".join(lines))
        for step in plan["steps"]:
            self._step(plan, step)
        for group in summary["groups"]:
            first = self.api.get(f"runs/{group['runs'][0]}/")
            each = f" each, shown for {group['nodes'][0]}" if len(group["nodes"]) > 1 else ""
            count = f"{group['changes']} change{'s' * (group['changes'] != 1)}"
            self._once(first["id"], f"{', '.join(group['nodes'])}: {count}{each}")
            for step in first["steps"]:
                self._step(first, step)

    def _step(self, run: Answer, step: Answer, prefix: str = "") -> None:
        topic, state = (run["id"], step["name"]), step["state"]
        if state == "succeeded" and _only_looks(run):
            if step["verdict"] == "needed" or (step["diff"] and run["plan"]):
                mark = " (cannot be undone)" if step["irreversible"] and step["verdict"] == "needed" else ""
                diff = textwrap.indent(step["diff"], " " * 13).rstrip()
                self._once(topic, f"  {step['verdict']:10} {prefix}{step['title']}{mark}\n{diff}")
        elif state in STEP_IS_OVER:
            word = ("changed" if step["changed"] else "ok") if state == "succeeded" else state
            self._once(topic, f"  {word:10} {prefix}{step['title']} ({_seconds(step):.1f} s)")
        elif state in ("running", "waiting") and not _only_looks(run):
            attempt = f" (attempt {len(step['attempts'])})" if len(step["attempts"]) > 1 else ""
            self._once(topic, f"  {'running':10} {step['title']}{attempt}")

    def _children(self, run: Answer) -> None:
        children = self.api.every("runs/", {"parent__id": run["id"], "limit": 1000})
        for child in sorted(children, key=lambda one: one["id"]):
            name, state = child["hardware"] or child["node"] or child["cluster"], child["state"]
            if state == "queued" or self._told.get(("state", child["id"])) == state:
                continue
            self._told["state", child["id"]] = state
            self._once(
                child["id"], f"  {state:10} {name} (run {child['id']}) {child['error'] or ''}".rstrip()
            )
            if _only_looks(run) and state in EXIT_STATUS:
                for step in self.api.get(f"runs/{child['id']}/")["steps"]:
                    self._step(child, step, f"{name}: ")

    def _ending(self, run: Answer) -> None:
        lines = [f"Warning: {warning}" for warning in run["warnings"]]
        lines += [f"Error: {one['cause']} {one['remedy']}" for one in run["problems"]]
        self._once("ending", "\n".join([*lines, _last_word(run)]))


def _only_looks(run: Answer) -> bool:
    return bool(run["plan"] or run.get("only_reads"))


def _seconds(step: Answer) -> float:
    attempts = [one for one in step["attempts"] if one["finished_at"]]
    if not attempts:
        return 0
    first, last = attempts[0]["started_at"], attempts[-1]["finished_at"]
    return (datetime.fromisoformat(last) - datetime.fromisoformat(first)).total_seconds()


def _last_word(run: Answer) -> str:
    number = run["id"]
    if run["state"] != "succeeded":
        cannot_resume = run["plan"] or any(one.get("code") == "plan-outdated" for one in run["problems"])
        more = (
            ""
            if cannot_resume
            else f" `nodeyard resume {number}` goes on; `nodeyard logs {number}` says more."
        )
        return f"{run['state'].capitalize()}.{more}"
    if run.get("only_reads"):
        scope = " in what it could read" if run["warnings"] else ""
        return FOUND_PROBLEMS if run["changed"] else f"The check found no drift{scope}."
    if not (run["changed"] or (run["summary"] or {}).get("deferred")):
        return "Nothing would change." if run["plan"] else "Succeeded, and nothing needed to change."
    if not run["plan"]:
        return "Succeeded."
    approval = run["approval"] or {}
    if approval.get("state") == "declined":
        return f"{approval['by']} has declined this plan, so it cannot be started."
    is_unapproved = approval.get("state") == "needed"
    first = f"Once someone else has run `nodeyard approve {number}`, " if is_unapproved else ""
    return f"{first}`nodeyard run --from-plan {number}` carries out this plan."
