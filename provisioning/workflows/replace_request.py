"""Turns a request for `replace` into its run, which belongs to the spare and has steps on the old node."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field

from controlplane.accounts.access import Principal, has_role_on
from controlplane.accounts.models import Role
from controlplane.errors import Forbidden, Refusal
from nodes.hardware.models import Hardware
from nodes.hardware.occupancy import Occupancy
from nodes.models import Cluster, Mode, Node, NodeRole
from nodes.models.hosts import JOINED
from provisioning.engine.models import Run
from provisioning.workflows.base import hub_params, machines
from provisioning.workflows.base.params import Params, Verify
from provisioning.workflows.base.request import RunRequest, RunSpec, find_nodes
from provisioning.workflows.base.scope import Host, Scope
from provisioning.workflows.base.targets import OneNode
from provisioning.workflows.base.workflow import AnyWorkflow
from provisioning.workflows.join import Join
from provisioning.workflows.provision import Provision, ProvisionScope

JOIN, PROVISION = Join(), Provision()


class ReplaceParams(Params):
    spare: str = Field(
        "", max_length=320, description="A host in the inventory that has not joined a cluster."
    )
    machine: str = Field(
        "", max_length=320, description="Instead of `spare`: a free Tinkerbell machine. Its disk is erased."
    )
    confirm: str = Field(
        "",
        max_length=320,
        description="Type the old node's name to confirm that you have seen that its machine is off. "
        "If it is a Tinkerbell machine with a BMC, leave this empty to have Nodeyard power it off.",
    )
    force: bool = Field(
        False, description="If the old node is still Ready, drain it regardless of disruption budgets."
    )
    spare_params: dict[str, Any] = Field(
        {},
        title="Parameters for the spare",
        description="More parameters of `join` or `provision`, such as `node_ip` or `disk`.",
    )
    verify: Verify = True

    def named_nodes(self) -> list[str]:
        return [self.spare] if self.spare else []


class ReplaceScope(Scope, frozen=True):
    """`nodes` has the old node."""

    identity: dict[str, Any]  # the fields that the spare takes over, besides those in `joining`
    joining: dict[str, Any]  # the complete parameters of `join`, or of `provision`
    provision: ProvisionScope | None = None
    uses_bmc: bool

    @property
    def needs_global_role(self) -> bool:
        return self.uses_bmc or self.provision is not None


@dataclass(frozen=True)
class OldNode(OneNode):
    label: str = "Node to replace"

    def resolve(
        self, workflow: AnyWorkflow, request: RunRequest, cluster: Cluster | None, user: Principal
    ) -> list[RunSpec]:
        params, (old, *more) = workflow.parse(request.params), find_nodes(request, cluster, user)
        if more:
            raise Refusal(
                "`replace` runs on only one node at a time.", "Start a run for each node.", field="nodes"
            )
        workflow.require_suitable_cluster([old], cluster := cluster or old.cluster)
        _require_worker(old, cluster)
        if bool(params.spare) == bool(params.machine):
            raise Refusal(
                "`replace` needs one replacement.", "Give either `spare` or `machine`.", field="params.spare"
            )
        identity = {"kubernetes_name": old.kubernetes_name, "kubelet_config": old.kubelet_config}
        fields: dict[str, Any] = {
            "nodes": Host.list_of([old]),
            "identity": identity,
            "uses_bmc": _uses_bmc(old, params.confirm),
        }
        given = _inherited(old) | {"timeout": params.timeout, "verify": params.verify} | params.spare_params
        if given.get("role", NodeRole.WORKER) != NodeRole.WORKER:
            raise Refusal("The spare joins as a worker.", "Leave out `role`.", field="params.spare_params")
        if params.spare:
            (spare,) = find_nodes(RunRequest(nodes=[params.spare]), cluster, user)
            _require_spare(spare, old)
            joining = JOIN.spec_for(given, [spare], cluster).params
            return [
                RunSpec(
                    spare,
                    cluster,
                    params.model_dump(),
                    scope=ReplaceScope(**fields, joining=joining).stored(),
                )
            ]
        if not has_role_on(user, Role.OPERATOR):
            raise Forbidden("Installing a machine needs the global operator role.", "Give a `spare` instead.")
        (machine,) = machines.named([params.machine])
        PROVISION.require_suitable_cluster([], cluster)
        occupancy = Occupancy()
        if node := occupancy.node_on(machine):
            _require_spare(node, old)
        job = PROVISION.job(PROVISION.parse(given), machine, cluster, occupancy)
        scope = ReplaceScope(**fields, joining=job.params.model_dump(), provision=job.scope)
        return [RunSpec(job.node, cluster, params.model_dump(), scope=scope.stored(), hardware=machine)]

    def deleted_target(self, run: Run) -> str | None:
        (old,) = Scope.load(run.scope).nodes
        if not Node.objects.filter(pk=old.id).exists():
            return old.name
        return "" if run.target_id else run.params["spare"] or run.params["machine"]


def _require_worker(old: Node, cluster: Cluster | None) -> None:
    if old.role != NodeRole.WORKER or old.etcd_members.exists():
        cause = f"{old} is a control-plane node or an etcd host, and `replace` is for workers."
        raise Refusal(cause, "Use `etcd-replace`, or `reset` and then `join`.", field="nodes")
    if old.cluster != cluster:
        raise Refusal(
            f"{old} is not in the cluster {cluster}.", "Run `join` on the spare instead.", field="nodes"
        )


def _require_spare(spare: Node, old: Node) -> None:
    if spare == old or spare.state in JOINED or spare.role != NodeRole.WORKER or spare.etcd_members.exists():
        cause = f"{spare} is in use, or is not meant to be a worker."
        raise Refusal(cause, "Choose a worker that has not joined any cluster.", field="params.spare")


def _uses_bmc(old: Node, typed: str) -> bool:
    machine = Hardware.objects.filter(node=old).first()
    if not typed and machine and machine.has_bmc:
        return True
    if typed != old.name:
        cause = (
            "`confirm` must be the old node's name."
            if typed
            else f"{old} has no BMC to prove that it is off."
        )
        raise Refusal(
            cause, f"Make sure that the machine is off, and set `confirm` to {old}.", field="params.confirm"
        )
    return False


def _inherited(old: Node) -> dict[str, Any]:
    """Return the old node's settings that do not belong to its machine, as parameters of `join`."""
    of_hub = () if old.mode == Mode.PLAIN else hub_params.NAMES
    fields = {name: getattr(old, name) for name in ("mode", "labels", "taints", "kubelet_args", *of_hub)}
    return {name: value for name, value in fields.items() if value} | (
        {"pool": old.node_pool} if of_hub else {}
    )
