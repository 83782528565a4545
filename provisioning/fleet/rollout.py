"""Turning a fleet file into the scope of its run: the stages, in a safe order."""

from collections import defaultdict
from dataclasses import dataclass

from controlplane.errors import some_of
from nodes import desired
from nodes.imports.planning import Plan
from nodes.models import Cluster, Credential, Node, cluster_secrets
from provisioning.fleet import ownership, reading, script_stages
from provisioning.fleet.machine_groups import MachineGroups
from provisioning.fleet.pruning import Pruning
from provisioning.fleet.scope import ApplyScope, Stage
from provisioning.fleet.stages import ClusterStages, Listed
from provisioning.workflows.base.shared_reads import sharing_reads


@dataclass(frozen=True)
class Rollout:
    scope: ApplyScope
    notes: list[str]


def of(plan: Plan, owner: str, *, prune: bool, max_removals: int | None) -> Rollout:
    """Raise a Refusal that lists the file's problems, if it has any."""
    parsed = plan.parsed
    ownership.refuse_changes_to_others(plan, owner)
    changes = {change.item.name: change for change in plan.changes["clusters"]}
    clusters = {one.name: one for one in Cluster.objects.defer(*cluster_secrets())}
    clusters |= {name: change.item for name, change in changes.items()}
    groups = MachineGroups(plan, owner, clusters)
    reading.require_no_errors(parsed)
    pruning = Pruning(parsed, owner, groups.surplus)
    if prune:
        pruning.require_safe(max_removals)
    leaving = pruning.nodes if prune else []

    listed: dict[str, list[Listed]] = defaultdict(list, {name: [] for name in changes})
    for change in (one for one in plan.changes["nodes"] if one.item not in leaving):
        after = desired.edited(change.item, change.fields)
        if after.cluster:
            listed[after.cluster.name].append(Listed(change, after))
    starts: list[Stage] = []
    joins: list[Stage] = []
    later: list[Stage] = list(groups.configurations)
    for name, nodes in listed.items():
        entry = changes[name].entry if name in changes else nodes[0].entry
        with parsed.about(entry), sharing_reads():
            gone = {node.name for node in leaving if str(node.cluster) == name}
            stages = ClusterStages(parsed, clusters[name], changes.get(name), nodes, gone)
            _require_logins(plan, stages.joining)
            _require_hosts_of_their_own(plan, stages.joining)
            starts += [*stages.start(), *stages.openyurt]
            joins += stages.joins()
            later += [*stages.configuration(), *stages.first_configuration(), *stages.add_ons]
            follows_others = any(one.cluster == name for one in (*groups.stages, *joins, *later))
            later += stages.upgrade(follows_others=follows_others)
    reading.require_no_errors(parsed)
    later += script_stages.runs(plan, {node.name for node in leaving})

    notes = [f"{reading.describe(one)} {one.remedy}" for one in parsed.problems]
    if pruning.names and not prune:
        notes.append(f"No longer in the file, and kept without `prune`: {some_of(pruning.names, 10)}.")
    scope = ApplyScope(
        owner=owner,
        has_edits=plan.changed,
        reservations=groups.reservations,
        additions=script_stages.as_forecasts(plan, [*starts, *groups.stages]),
        changes=script_stages.as_forecasts(plan, [*joins, *later]),
        departures=script_stages.as_forecasts(plan, list(pruning.stages())) if prune else [],
        removals=pruning.removals if prune else [],
        released=[machine.name for machine in groups.surplus] if prune else [],
    )
    return Rollout(scope, notes)


def _require_hosts_of_their_own(plan: Plan, joining: list[Listed]) -> None:
    """A renamed entry would join a host that has joined. A dead node's address may be used again."""
    new = [one for one in joining if not one.change.item.pk]
    ready = Node.objects.filter(ready=True).values_list("address", "port", "via__name", "name") if new else ()
    in_use = {(address, port, via or ""): name for address, port, via, name in ready}
    for node in new:
        after = node.after
        if other := in_use.get((after.address, after.port, after.via.name if after.via else "")):
            remedy = f"Correct the address. To rename, first run `nodeyard edit node {other} --name {after}`."
            plan.parsed.fail_at(
                node.entry, "address", f"{after} has the address of {other}, which is Ready.", remedy
            )


def _require_logins(plan: Plan, joining: list[Listed]) -> None:
    """A file only names its credentials, so a new credential has no key yet."""
    usable = (
        {one.name for one in Credential.objects.all() if one.private_key or one.password}
        if joining
        else set()
    )
    names = dict(Credential.objects.values_list("pk", "name")) if joining else {}
    for node in joining:
        name = str(node.change.fields.get("credential") or names[node.after.credential_id])
        if name not in usable:
            cause = (
                f"The credential {name} has no key or password, so Nodeyard cannot log in to {node.after}."
            )
            remedy = f"Add it first, with `nodeyard add credential {name}` or `nodeyard set-key {name} FILE`."
            plan.parsed.fail_at(node.entry, "credential", cause, remedy)
