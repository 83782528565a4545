from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import Field

from controlplane.accounts.access import Principal
from controlplane.errors import Refusal
from nodes.models import Cluster, Credential, JumpHost, Node, SshEndpoint
from provisioning.engine.batches import Rules
from provisioning.engine.models import Run
from provisioning.engine.step_lists import when
from provisioning.steps.base.context import Step
from provisioning.steps.base.preflight import Preflight
from provisioning.steps.ssh_keys import steps as keys
from provisioning.steps.ssh_keys.rotation import Rotation
from provisioning.workflows.base.offers import CredentialPage, FormLayout, Offer, Place
from provisioning.workflows.base.params import Params
from provisioning.workflows.base.request import MAX_NODES, RunRequest, RunSpec, find_nodes
from provisioning.workflows.base.scope import Scope
from provisioning.workflows.base.targets import EachNode, Targets
from provisioning.workflows.base.workflow import AnyWorkflow, Workflow


class RotateParams(Params):
    credential: str = Field(
        "",
        max_length=320,
        description="The credential whose key is replaced. The default is that of the named nodes.",
    )


class RotateScope(Scope, frozen=True):
    credential: str
    rotation: Rotation


@dataclass(frozen=True)
class HostsOfCredential(Targets):
    """A run for each named node, or else for each node and jump host that still has the old key."""

    help: str = (
        "Leave this empty for all hosts of the credential. Name nodes to try the rotation on them first."
    )

    name = "credential"
    form_fields = tuple(name for name in EachNode.form_fields if name not in ("cluster", "overrides"))
    makes_batches = True

    def resolve(
        self, workflow: AnyWorkflow, request: RunRequest, cluster: Cluster | None, user: Principal
    ) -> list[RunSpec]:
        params = workflow.parse(request.params)
        _refuse_credential_as_node(request.nodes)
        named = find_nodes(request, cluster, user) if request.nodes or request.selector else []
        credential = _credential(params.credential, named)
        if cluster and not named:
            cause = "A credential is rotated on all of its hosts, whichever cluster they are in."
            raise Refusal(cause, "Leave out `cluster`, or name nodes.", field="cluster")
        old_key = credential.retiring_public_key or credential.public_key

        def spec_for(host: SshEndpoint) -> RunSpec:
            node = host if isinstance(host, Node) else None
            scope = RotateScope(
                credential=credential.name,
                rotation=Rotation(credential.pk, old_key, None if node else host.pk),
            )
            given = params.model_dump() | {"credential": credential.name}
            return RunSpec(node, node.cluster if node else None, given, scope=scope.stored(), title=host.name)

        return [spec_for(host) for host in named or _hosts_to_do(credential)]

    def deleted_target(self, run: Run) -> str | None:
        jump_host_id = RotateScope.load(run.scope).rotation.jump_host_id
        return "" if run.node_id or JumpHost.objects.filter(pk=jump_host_id or 0).exists() else run.subject


def _refuse_credential_as_node(names: list[str]) -> None:
    only_credentials = Credential.objects.exclude(name__in=Node.objects.values("name"))
    if credential := only_credentials.filter(name__in=names[:1]).first():
        cause = f"{credential} is a credential, not a node."
        raise Refusal(cause, "Give it as the parameter `credential`.", field="params.credential")


def _credential(name: str, nodes: list[Node]) -> Credential:
    credential = nodes[0].credential if nodes and not name else Credential.objects.filter(name=name).first()
    if credential is None:
        cause = f"There is no credential named {name!r:.80}." if name else "No credential was given."
        raise Refusal(
            cause, "Set `credential` to a name from `nodeyard list credentials`.", field="params.credential"
        )
    if other := next((node for node in nodes if node.credential_id != credential.pk), None):
        raise Refusal(
            f"{other} does not use the credential {credential}.", f"Leave out {other}.", field="nodes"
        )
    if credential.certificate or not credential.public_key:
        has = (
            "an SSH certificate, which Nodeyard cannot issue"
            if credential.certificate
            else "no key to rotate"
        )
        raise Refusal(
            f"The credential {credential} has {has}.",
            "Edit the credential instead.",
            field="params.credential",
        )
    return credential


def _hosts_to_do(credential: Credential) -> list[SshEndpoint]:
    everything = [credential.node_set.order_by("name"), credential.jumphost_set.order_by("name")]
    hosts = [
        host
        for group in credential.hosts_with_retiring_key() or everything
        for host in group[: MAX_NODES + 1]
    ]
    # If the last hosts that had the old key were deleted, any host's run ends the rotation.
    hosts = hosts or [host for group in everything for host in group[:1]]
    if not hosts:
        raise Refusal(
            f"No host uses the credential {credential}.", "Edit its key instead.", field="params.credential"
        )
    if len(hosts) > MAX_NODES:
        cause = f"The credential {credential} has more than {MAX_NODES} hosts."
        raise Refusal(
            cause, "Rotate its nodes in several runs, each with a selector.", field="params.credential"
        )
    return hosts


class RotateSshKey(Workflow[RotateParams, RotateScope]):
    """Give a credential a new SSH key: on each of its hosts, add the new key, log in with it, and remove the
    old key. An offline host keeps the old key until a later run.
    """

    name = "rotate-ssh-key"
    params = RotateParams
    scope = RotateScope
    targets = HostsOfCredential()
    form = FormLayout(in_view=("credential",))
    batch_rules = Rules(max_failures=1, first_alone=True)
    needs_cluster = needs_adopted_cluster = blocks_earlier_runs = False
    needs_global_role = needs_global_admin = destructive = defers_offline_nodes = True

    def subject(self, scope: RotateScope) -> str:
        return scope.credential

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, CredentialPage) and place.subject.public_key and not place.subject.certificate:
            yield Offer("Finish the rotation" if place.subject.retiring_public_key else "Rotate the key")

    def steps(self, params: RotateParams, scope: RotateScope, run: Run) -> list[Step]:
        rotation = scope.rotation
        on_host: list[Step] = [
            Preflight(rotation.problems),
            keys.GenerateKey(rotation),
            keys.AuthorizeKey(rotation),
            keys.SwitchKey(rotation),
            keys.RemoveOldKey(rotation),
        ]
        return [*when(rotation.is_pending, on_host), keys.RecordRotation(rotation)]
