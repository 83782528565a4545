"""Following the edits that a run's steps have made to the files of a baseline."""

from collections.abc import Iterable, Mapping

from provisioning.state.kubelets.base import Contents


def followed(
    baseline: Contents, edits: Iterable[tuple[Contents, Contents]], found: Contents
) -> dict[str, str | None]:
    """Return the baseline after these edits, each a pair of the contents before and after.

    If a file had drifted before a step edited it, it still counts as drifted.
    """
    files = dict(baseline)
    passed: dict[str, list[str | None]] = {}
    for old, new in edits:
        for path in (path for path in {**old, **new} if old.get(path) == files.get(path)):
            passed.setdefault(path, [old.get(path)]).append(new.get(path))
            files[path] = new.get(path)
    # A resumed run may have put a file back and then edited it again, which the order of steps does not show.
    return files | _on_host(passed, found)


def _on_host(passed: Mapping[str, list[str | None]], found: Contents) -> dict[str, str | None]:
    return {path: found.get(path) for path, texts in passed.items() if found.get(path) in texts}
