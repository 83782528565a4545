"""Starting the plan or the run of a fleet file. The API and the page both use this."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from django.db import transaction

from controlplane.accounts.access import has_role_on, visible
from controlplane.accounts.actor import Actor, authorize, authorize_anywhere
from controlplane.accounts.models import Role
from controlplane.audit.events import record
from controlplane.errors import Forbidden
from controlplane.write_lock import take_write_lock
from nodes.imports.formats.nodeyard_export import MODELS
from nodes.imports.parsed_file import ParsedFile
from nodes.models import Cluster
from provisioning.engine.models import Run
from provisioning.fleet import directives, ownership, reading, rollout
from provisioning.fleet.models import FleetUpload
from provisioning.fleet.workflow import Apply
from provisioning.runs import actions
from provisioning.workflows.base.request import RunSpec

APPLY = Apply()


def apply(files: Sequence[tuple[str, bytes]], given: dict[str, Any], *, actor: Actor, plan: bool) -> Run:
    """Return the run or its plan, or raise a Refusal whose `problems` are the file's errors."""
    if plan:
        authorize_anywhere(actor, Role.VIEWER)
    else:
        authorize(actor, Role.ADMIN)
    params, texts = APPLY.parse(given), reading.decode(files)
    parsed = reading.parse(texts)
    cluster = _only_visible_cluster(parsed, actor)
    owner = ownership.name_of(parsed, texts[0][0])
    if cluster and not all(
        has_role_on(actor.principal, Role.VIEWER, item) for _, item in ownership.unlisted(parsed, owner)
    ):
        raise _not_visible(f"everything that the file {owner} owns")
    found = rollout.of(
        reading.compare(parsed, owner), owner, prune=params.prune, max_removals=params.max_removals
    )
    if any(stage.workflow == "deprovision" for stage in found.scope.stages):
        authorize(replace(actor, read_only=False), Role.OPERATOR)  # as its own plan would need
    sha256 = hashlib.sha256(json.dumps(texts).encode()).hexdigest()
    with transaction.atomic():
        take_write_lock()
        upload, _ = FleetUpload.objects.only("pk").get_or_create(sha256=sha256, defaults={"files": texts})
        scope = found.scope.model_copy(update={"upload": upload.pk})
        spec = RunSpec(
            None, cluster, params.model_dump(), scope=scope.stored(), notes=found.notes, title=owner
        )
        run = actions.create(APPLY, [spec], actor, rules=None, plan=plan)
        record(actor, "run.plan" if plan else "run.start", run, after={"params": given, "sha256": sha256})
    return run


def _only_visible_cluster(parsed: ParsedFile, actor: Actor) -> Cluster | None:
    """Someone without a global role may plan a file about one of their clusters. Return that cluster."""
    if has_role_on(actor.principal, Role.VIEWER):
        return None
    entries = [entry for part in (*MODELS, "groups") for entry in getattr(parsed, part)]
    if parsed.hardware or any(directives.has(group, "machines") for group in parsed.groups):
        raise _not_visible("hardware")
    names: dict[str, set[str]] = {}
    for part, model in MODELS.items():
        names[part] = {entry.name for entry in getattr(parsed, part)}
        names[part] |= {entry.fields.get(ownership.REFERENCES.get(part, "")) or "" for entry in entries} - {
            ""
        }
        rows = model._default_manager.filter(name__in=names[part])
        if visible(rows, actor.principal).count() < rows.count():
            raise _not_visible(f"all of the file's {part.replace('_', ' ')}")
    clusters = list(Cluster.objects.filter(name__in=names["clusters"])[:2])
    if len(clusters) != 1:
        raise _not_visible("a file that is not about exactly one existing cluster")
    return clusters[0]


def _not_visible(what: str) -> Forbidden:
    return Forbidden(f"You need the global viewer role to plan {what}.", "Ask an admin to grant the role.")
