from collections.abc import Iterator

from pydantic import Field

from controlplane.errors import Refusal
from nodes.models import JOINED, Cluster, Node, NodeRole, Script
from provisioning.engine.models import Run
from provisioning.engine.step_lists import only_if
from provisioning.steps.base.context import Step
from provisioning.steps.base.preflight import Preflight
from provisioning.steps.drift import kubelet
from provisioning.steps.drift.comparison import CompareAgain
from provisioning.steps.site_scripts.points import NamedScript
from provisioning.workflows.base.offers import Offer, Place, ScriptPage
from provisioning.workflows.base.on_members import BatchTargets, Members, MemberScope, OnMembers
from provisioning.workflows.base.params import Params
from provisioning.workflows.base.shared_reads import shared


class RunScriptParams(Params):
    script: str = Field(min_length=1, max_length=320, description="The name of one of the cluster's scripts.")


class RunScript(OnMembers[RunScriptParams, MemberScope]):
    """Run one of the cluster's scripts as root on joined nodes. A node on which the script's check passes is
    skipped.
    """

    name = "run-script"
    params = RunScriptParams
    targets = Members(help="Node names, separated by spaces. Leave this empty for all of the script's nodes.")
    destructive = True
    blocks_earlier_runs = False

    def for_cluster(self, params: RunScriptParams, cluster: Cluster) -> BatchTargets:
        script = _find(params.script, cluster)
        joined = cluster.nodes.filter(state__in=JOINED).order_by("name")
        if nodes := [node for node in joined.exclude(role=NodeRole.ETCD) if script.selects(node.labels)]:
            return nodes
        cause = f"The script {script} is for none of the joined nodes of {cluster}."
        raise Refusal(cause, "Compare the script's selector with the nodes' labels.", field="params.script")

    def with_defaults(self, params: RunScriptParams, node: Node, cluster: Cluster | None) -> RunScriptParams:
        assert cluster
        script = _find(params.script, cluster)
        if node.role == NodeRole.ETCD:  # the cluster's admins have root only on its Kubernetes nodes
            raise Refusal(
                f"{node} is a dedicated etcd host, and runs no scripts.", f"Leave out {node}.", field="nodes"
            )
        if not script.selects(node.labels):
            cause = f"{node} does not match the selector of the script {script}, {script.selector}."
            raise Refusal(cause, f"Leave out {node}, or edit the script's selector.", field="nodes")
        return params

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, ScriptPage) and place.subject.endpoint:
            yield Offer("Run the script", {"script": place.script.name})

    def steps(self, params: RunScriptParams, scope: MemberScope, run: Run) -> list[Step]:
        may_fix_drift = any(script.is_desired_state for script in scope.scripts)
        return [
            Preflight(kubelet.is_joined),
            NamedScript(params.script),
            *only_if(may_fix_drift, CompareAgain()),
        ]


@shared
def _find(name: str, cluster: Cluster) -> Script:
    if script := cluster.scripts.filter(name=name).first():
        return script
    cause = f"The cluster {cluster} has no script named {name!r:.80}."
    raise Refusal(cause, "Check the name with `nodeyard list scripts`.", field="params.script")
