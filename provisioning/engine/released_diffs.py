"""Compares changes with plans and accepted drift that were stored as a masked diff, without digests.

A migration cannot compute their digests, because that requires reading the host. Instead, the stored text is
searched for the values of a change, which does not depend on wording. A hidden value matches any value.
"""

import re
from collections.abc import Iterator

from provisioning.engine.changes import Change
from provisioning.engine.masking import HIDDEN, MAX_DIFF

# One file of a unified diff.
FILE = re.compile(r"(?m)^--- (.+)\n\+\+\+ (.+)\n((?:(?!--- /.*\n\+\+\+ /)[-+@].*\n?)*)")
HIDDEN_WITH_ITS_PLUS = re.compile(r"(?m)^\[hidden\]$")  # masking a base64 line also hides its leading +


# A problem has no values that its text shows. So for each step that can be blocked, these are the words by
# which release 939fd92 described its problems. They are stored data, and must never be reworded.
RELEASED_PROBLEMS = {
    "register": (
        "is no longer joined to|belongs to another cluster|as the Node|is not run by|is not the machine"
    ),
    "labels-and-taints": "is missing, and would evict pods",
    "containerd-config": "is not valid TOML|of the wrong type|cannot be edited safely|rule out the cluster's",
    "redirect-kubelet": "has no KUBELET_KUBEADM_ARGS",
    "node-pool": "lacks the NodePool CRD|exists with another type",
    "conversion-job": "is converting or reverting",
}


def mentions(diff: str, change: Change) -> bool:
    if len(diff) >= MAX_DIFF:  # the diff was truncated, so the rest is unknown
        return True
    if change.kind == "edit-file" and (change.old or change.new):
        signed = HIDDEN_WITH_ITS_PLUS.sub(r"+\g<0>", diff)
        return any(_is_same_edit(one, change) for one in FILE.finditer(signed))
    if change.kind.endswith("-pod") and change.note:  # the text has the pod's name, not its controller's
        return _has(diff, change.note.split()[0])
    if change.kind == "blocked":
        return _has_problem(diff, change)
    shown = str(change).strip()
    old = (
        None if change.kind in ("set-label", "set-annotation") else change.old
    )  # that release did not show it
    values = [one for one in _lines_of([change.target, old, change.new]) if one and one in shown]
    # Match within one line, or "start etcd" would be found in "enable etcd" and "start kubelet".
    places = [diff] if "\n" in shown else diff.splitlines()
    return any(all(_has(place, value) for value in values) for place in places)


def _has_problem(diff: str, problem: Change) -> bool:
    step, about = problem.target, problem.old
    values = list(_lines_of(about)) if step == "labels-and-taints" else []  # the taint, which the text names
    words = RELEASED_PROBLEMS.get(step, re.escape(str(problem).strip()))
    return any(re.search(words, line) and all(one in line for one in values) for line in diff.splitlines())


def _is_same_edit(stored: re.Match[str], change: Change) -> bool:
    for sign, path, lines in (("-", stored[1], change.old), ("+", stored[2], change.new)):
        was = [line[1:] for line in stored[3].splitlines() if line.startswith(sign)]
        now = lines if isinstance(lines, list) else []
        if path != ("/dev/null" if lines is None else change.target) or len(was) != len(now):
            return False
        if not all(map(_could_be, was, now)):
            return False
    return True


def _has(text: str, value: str) -> bool:
    if re.search(rf"(?<![\w./])(?<!\w-){re.escape(value)}(?![\w/-]|\.\w)", text):
        return True
    masked = (line.lstrip("+-").strip() for line in text.splitlines() if HIDDEN.decode() in line)
    return any(_could_be(line, value.lstrip("-")) for line in masked)


def _could_be(masked: str, line: str) -> bool:
    """Whether a line fits a masked line. Masking ends at the next flag, so an added flag is a difference."""
    parts = map(re.escape, masked.split(HIDDEN.decode()))
    return bool(re.fullmatch("(?:(?! --).)*".join(parts), line))


def _lines_of(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield from map(str.strip, value.splitlines())
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _lines_of(item)
