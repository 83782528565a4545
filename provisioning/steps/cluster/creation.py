"""The steps that only a new cluster needs: bootstrapping etcd, and `kubeadm init`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from nodes import actions, releases
from nodes.models import Node
from provisioning.engine.changes import Change
from provisioning.engine.step import Blocked, Done, Needed, Verdict, needs
from provisioning.errors import Failure, Transient, Unreachable
from provisioning.remote import etcd, issuing, paths
from provisioning.remote.issuing import Pair
from provisioning.remote.shell import error_summary
from provisioning.scripts import script
from provisioning.state import membership
from provisioning.state.registration import Registration
from provisioning.state.versions import numbers
from provisioning.steps.base import etcd_access
from provisioning.steps.base.changes import kubeadm, shown, write_file
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import write_secrets
from provisioning.steps.base.kinds import WaitUntil
from provisioning.steps.cluster.init_configuration import init_configuration
from provisioning.steps.etcd import install, programs
from provisioning.steps.host import addresses
from provisioning.steps.host.host_setup import InstallKubeadm
from provisioning.steps.kubeadm.host_registration import for_host


@dataclass
class NewEtcd(install.Origin):
    hosts: Sequence[Node]  # empty if etcd is stacked
    virtual_ip: str
    _version: str = ""

    def addresses(self, ctx: Context) -> dict[str, str]:
        """Return each member's address, by member name."""
        found = {}
        for host in self.hosts:
            with ctx.visiting(host):
                found[ctx.node.kubernetes_name] = addresses.peer_address(ctx)
        return found

    def endpoints(self, ctx: Context) -> list[str]:
        hosts = [self.virtual_ip] if self.virtual_ip else self.addresses(ctx).values()
        return sorted(etcd.url(host, etcd.CLIENT_PORT) for host in hosts)

    def ca(self, ctx: Context) -> Pair:
        """Return the CA on the first host, or create a CA if this is the first host and it has none."""
        if found := install.ca_on(ctx, self.hosts[0]):
            return found
        if ctx.node != self.hosts[0]:
            raise Failure(
                f"The etcd CA is missing from {self.hosts[0]}.", "Roll back this run, then start a new run."
            )
        return issuing.new_ca(f"etcd-ca {ctx.cluster}")

    def client(self, ctx: Context) -> tuple[str, Pair]:
        ca = self.ca(ctx)
        return ca.certificate, issuing.issue(ca, "kube-apiserver-etcd-client")

    def version(self, ctx: Context) -> str:
        """Return the requested version, or the hosts' common version if kubeadm accepts it, or a default."""
        self._version = self._version or ctx.blueprint.etcd_version or self._common_version(ctx)
        return self._version

    def _common_version(self, ctx: Context) -> str:
        found = set()
        for host in self.hosts:
            with ctx.visiting(host):
                found.add(programs.installed_version(ctx, "etcd"))
        kubernetes, oldest = ctx.version, min(found, key=numbers)
        is_usable = len(found) == 1 and numbers(oldest) >= numbers(programs.oldest_for(kubernetes))
        return oldest if is_usable else releases.of(kubernetes).etcd

    def settings(self, ctx: Context) -> Mapping[str, str]:
        peers = (
            f"{name}={etcd.url(address, etcd.PEER_PORT)}" for name, address in self.addresses(ctx).items()
        )
        return ctx.blueprint.etcd_args | {
            "initial-cluster": ",".join(peers),
            "initial-cluster-state": "new",
            "initial-cluster-token": ctx.cluster.name,
        }


class EtcdResponds(WaitUntil):
    """Checks etcd from the first control-plane node, with a client certificate like the API server's."""

    name = "etcd-answers"
    title = "Wait for etcd to respond"
    what = "every etcd member to respond"
    remedy = "Read `journalctl -u etcd-member` on that member's host, then resume."

    def __init__(self, new_etcd: NewEtcd) -> None:
        self.new_etcd = new_etcd

    def check(self, ctx: Context) -> Verdict:
        is_foreseen = ctx.planning and not ctx.cluster.endpoint
        return self.forecast() if is_foreseen else super().check(ctx)

    def unmet(self, ctx: Context) -> str:
        ca, own = self.new_etcd.client(ctx)
        client = etcd_access.client_through(ctx, ctx.node, ca, own.certificate + own.key)
        members = [etcd.url(address, etcd.CLIENT_PORT) for address in self.new_etcd.addresses(ctx).values()]
        for url in dict.fromkeys([*members, *self.new_etcd.endpoints(ctx)]):
            try:
                if not client.status(url).leader_id:
                    return f"The etcd member at {url} has no leader."
            except Unreachable:
                raise
            except Transient as error:
                return error.cause
        return ""


@dataclass(eq=False)
class KubeadmInit(Step):
    registration: Registration
    new_etcd: NewEtcd

    name = "kubeadm-init"
    title = "Run kubeadm init on the first control-plane node"

    def configuration(self, ctx: Context) -> str:
        address = addresses.peer_address(ctx)
        return init_configuration(
            replace(ctx.blueprint, version=ctx.version),
            ctx.cluster,
            ctx.node.kubernetes_name,
            for_host(ctx, replace(self.registration, node_ip=self.registration.node_ip or address)),
            kubeadm=ctx.facts.versions.get("kubeadm", ctx.version),
            advertise=address,
            endpoint=ctx.blueprint.endpoint or etcd.url(address, 6443).removeprefix("https://"),
            etcd_endpoints=self.new_etcd.endpoints(ctx),
        )

    def check(self, ctx: Context) -> Verdict:
        if membership.has_finished_joining(ctx.facts):
            return Done()
        files = [write_file(path) for path in paths.ETCD_CLIENT_FILES if self.new_etcd.hosts]
        return Needed([*files, kubeadm("init", self.configuration(ctx))])

    def apply(self, ctx: Context) -> None:
        is_resuming = ctx.facts.has(paths.UNFINISHED) and ctx.facts.has(paths.API_SERVER_MANIFEST)
        skip = ",".join(["preflight"] * is_resuming + ctx.blueprint.skip_phases)
        init = script("watch-kubelet") + script(
            "kubeadm-init", configuration=self.configuration(ctx), unfinished=paths.UNFINISHED, skip=skip
        )
        if self.new_etcd.hosts:
            ca, own = self.new_etcd.client(ctx)
            init = (
                write_secrets(dict(zip(paths.ETCD_CLIENT_FILES, (ca, own.certificate, own.key), strict=True)))
                + init
            )
        ctx.run_command(init, seconds=3 * ctx.timeout + 600)


class ValidateConfiguration(Step):
    """Validates the configuration first, because `kubeadm init` only warns about a misspelled field."""

    name = "validate"
    title = "Validate the configuration with kubeadm"
    makes_changes = False
    depends_on = [InstallKubeadm]

    def __init__(self, init: KubeadmInit) -> None:
        self.init = init

    def problems(self, ctx: Context) -> list[Failure]:
        if "kubeadm" not in ctx.facts.programs:
            return []
        result = ctx.shell.run(script("kubeadm-validate", configuration=self.init.configuration(ctx)))
        said = result.output.decode(errors="replace").partition("To see the stack trace")[0]
        cause = f"kubeadm rejects the configuration: {error_summary(said)}."
        remedy = "Correct the parameter cluster_config or kubelet_config."
        return [Failure(cause, remedy)] if result.status else []

    def check(self, ctx: Context) -> Verdict:
        return Blocked(problems) if (problems := self.problems(ctx)) else Done()


class RecordCluster(Step):
    name = "record-cluster"
    title = "Record the cluster's settings in the inventory"

    def __init__(self, **fields: Any) -> None:
        self.fields = fields

    def check(self, ctx: Context) -> Verdict:
        differing = {
            name: value for name, value in self.fields.items() if getattr(ctx.cluster, name) != value
        }
        says = "{target}: {new}"  # the old value may be a secret
        return needs(
            Change("set-field", name, new=shown(value), says=says) for name, value in differing.items()
        )

    def apply(self, ctx: Context) -> None:
        with ctx.lease.fenced():
            actions.write(ctx.cluster, self.fields, actor=ctx.run.actor)
