"""Which fleet file owns which items, and which items a file no longer lists."""

from collections.abc import Iterator
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.utils.text import slugify

from controlplane.errors import Refusal, some_of
from nodes import validators
from nodes.imports.formats.nodeyard_export import MODELS
from nodes.imports.parsed_file import ParsedFile
from nodes.imports.planning import Plan
from nodes.named import free_name

LONGEST_NAME = 100
# The field by which an entry refers to an item of each list.
REFERENCES = {"clusters": "cluster", "credentials": "credential", "jump_hosts": "via"}


def rows(part: str) -> QuerySet[Any]:
    return MODELS[part]._default_manager.all()


def _owners(part: str) -> dict[str, str]:
    return dict(rows(part).exclude(managed_by="").values_list("name", "managed_by"))


def name_of(parsed: ParsedFile, file_name: str) -> str:
    """Return the file's identity. Without a `name`, it is the file that already owns its nodes.

    The name of the file on disk cannot be the identity, because two repositories may both have a fleet.yaml.
    """
    if parsed.name:
        return _validated(parsed.name)
    if any("machines" in (group.directives or {}) for group in parsed.groups):
        raise Refusal(
            "A file with `machines` needs a name.", "Add a line such as `name: prod`.", field="file"
        )
    owners = {part: _owners(part) for part in MODELS}
    found = {
        part: {owners[part].get(one.name, "") for one in getattr(parsed, part)} - {""} for part in MODELS
    }
    # Files often share a credential or a cluster, so those identify only a file that has no nodes to lose.
    of_others = set().union(*found.values()) - (set(owners["nodes"].values()) if parsed.nodes else set())
    if len(candidates := sorted(found["nodes"] or of_others)) > 1:
        cause = f"The file has no `name`, and its items belong to several files: {some_of(candidates, 5)}."
        raise Refusal(cause, "Add a line such as `name: prod`.", field="file")
    taken = {owner for one in owners.values() for owner in one.values()}
    stem = slugify(file_name.rpartition("/")[2].partition(".")[0])[:40].strip("-_") or "fleet"
    return candidates[0] if candidates else free_name(stem, "other", taken)


def _validated(name: str) -> str:
    try:
        validators.validate_name(name)
    except ValidationError as error:
        raise Refusal(error.messages[0], "Correct the file's `name`.", field="file") from None
    if len(name) > LONGEST_NAME:
        raise Refusal("The file's `name` is too long.", f"Use up to {LONGEST_NAME} characters.", field="file")
    return name


def refuse_changes_to_others(plan: Plan, owner: str) -> None:
    """Several files may list an item, such as a shared credential, but only its owner may change it."""
    for changes in plan.changes.values():
        for change in (one for one in changes if one.action == "update"):
            if (other := getattr(change.item, "managed_by", "")) not in ("", owner):
                kind = slugify(change.item._meta.verbose_name)
                plan.parsed.fail_at(
                    change.entry,
                    next(iter(change.fields)),
                    f"{change.item} belongs to the fleet file {other}, and has another value there.",
                    f"If this is that file, give it the line `name: {other}`. To move the item to this file, "
                    f"run `nodeyard edit {kind} {change.item} --managed-by {owner}`.",
                )


def take(parsed: ParsedFile, owner: str) -> int:
    """Make the file the owner of its items that have none, and return their number."""
    count = 0
    for part in MODELS:
        listed = {entry.name for entry in getattr(parsed, part)}
        free = [
            pk for pk, name in rows(part).filter(managed_by="").values_list("pk", "name") if name in listed
        ]
        count += rows(part).filter(pk__in=free).update(managed_by=owner)
    return count


def unlisted(parsed: ParsedFile, owner: str) -> Iterator[tuple[str, Any]]:
    """Yield the items that the file owns and no longer mentions, each before the items that it may use."""
    entries = [entry for part in (*MODELS, "groups") for entry in getattr(parsed, part)]
    used = {part: {entry.fields.get(field) for entry in entries} for part, field in REFERENCES.items()}
    for part in ("scripts", "nodes", "hardware", "jump_hosts", "credentials", "clusters"):
        kept = {entry.name for entry in getattr(parsed, part)} | used.get(part, set())
        owned = rows(part).filter(managed_by=owner)
        gone = [pk for pk, name in owned.values_list("pk", "name") if name not in kept]
        yield from ((part, item) for item in rows(part).filter(pk__in=gone).order_by("name"))
