"""Installing and removing an etcd member that runs under systemd, with its certificates and settings."""

from collections.abc import Iterator, Mapping, Sequence

from nodes.models import Node
from provisioning.engine.changes import Change
from provisioning.engine.step import Blocked, Done, Needed, StepRef, Verdict
from provisioning.errors import Failure
from provisioning.remote import etcd, issuing, paths, pki
from provisioning.remote.artifacts import Artifact
from provisioning.remote.issuing import Pair
from provisioning.remote.sections import read_files
from provisioning.scripts import script, unit_file
from provisioning.state.kubelets.base import Contents
from provisioning.steps.api_server import virtual_ip
from provisioning.steps.base.changes import systemctl
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import Files, write_secrets
from provisioning.steps.base.kinds import IfReachable
from provisioning.steps.base.units import Unit
from provisioning.steps.etcd import health, member_setup
from provisioning.steps.etcd.members import RemoveMemberFirst
from provisioning.steps.etcd.programs import Program
from provisioning.steps.host import addresses, host_preflight

PORTS = (etcd.CLIENT_PORT, etcd.PEER_PORT, etcd.METRICS_PORT)
TRACES = (
    *virtual_ip.ETCD.traces,
    *(paths.ETCD_UNIT, paths.ETCD_DATA, paths.ETCD_HOME, paths.FORMER_ETCD_PROGRAMS, paths.ETCD_FOLDER),
)
TLS_FILES = {
    "cert-file": paths.ETCD_CERTIFICATE,
    "key-file": paths.ETCD_KEY,
    "trusted-ca-file": paths.ETCD_CA,
}
OWN_PATHS = {
    "data-dir": paths.ETCD_DATA,
    **TLS_FILES,
    **{f"peer-{name}": one for name, one in TLS_FILES.items()},
}


class Origin:
    """Where a member's CA and settings come from: a new cluster's request, or the existing members."""

    virtual_ip: str

    def ca(self, ctx: Context) -> Pair:
        raise NotImplementedError

    def version(self, ctx: Context) -> str:
        raise NotImplementedError

    def settings(self, ctx: Context) -> Mapping[str, str]:
        """Return the settings that are not specific to the host."""
        raise NotImplementedError


def ca_on(ctx: Context, node: Node) -> Pair | None:
    with ctx.visiting(node):
        files = read_files(ctx.shell, [paths.ETCD_CA, paths.ETCD_CA_KEY])
    return Pair(files[paths.ETCD_CA], files[paths.ETCD_CA_KEY]) if len(files) == 2 else None


def host_settings(name: str, address: str, *, behind_virtual_ip: bool) -> dict[str, str]:
    client_url, peer_url = etcd.url(address, etcd.CLIENT_PORT), etcd.url(address, etcd.PEER_PORT)
    # A virtual IP moves between hosts, so etcd cannot bind to that address.
    listened = ["0.0.0.0"] if behind_virtual_ip else ["127.0.0.1", address]
    return {
        "name": name,
        "advertise-client-urls": client_url,
        "initial-advertise-peer-urls": peer_url,
        "listen-client-urls": ",".join(etcd.url(host, etcd.CLIENT_PORT) for host in listened),
        "listen-peer-urls": peer_url,
        "listen-metrics-urls": f"http://127.0.0.1:{etcd.METRICS_PORT}",
        **OWN_PATHS,
        **dict.fromkeys(("client-cert-auth", "peer-client-cert-auth"), "true"),
    }


class EtcdProgram(Program):
    """Installs etcd, unless the member already has data, which another version might refuse to load."""

    def __init__(self, origin: Origin) -> None:
        super().__init__("etcd", origin.version)

    def download(self, ctx: Context) -> Artifact | None:
        return None if has_data(ctx) else super().download(ctx)


def prepare(origin: Origin) -> list[Step]:
    return [EtcdProgram(origin), Certificates(origin)]


def start(origin: Origin) -> list[Step]:
    return [configure(origin), service()]


def service() -> Step:
    return Unit("etcd-service", "Enable and start etcd", "etcd-member", restart_after=[ClearHost])


def configure(origin: Origin) -> Step:
    def files(ctx: Context) -> Contents:
        if has_data(ctx):  # the settings of an existing member are never rewritten
            return {}
        own = host_settings(
            ctx.node.kubernetes_name, addresses.peer_address(ctx), behind_virtual_ip=bool(origin.virtual_ip)
        )
        return service_files(ctx, origin, {**origin.settings(ctx), **own})

    return Files("etcd-settings", "Configure etcd", files, then=script("reload-units"))


def service_files(ctx: Context, origin: Origin, settings: dict[str, str]) -> Contents:
    unit = unit_file("etcd-member.service", etcd=EtcdProgram(origin).location(ctx))
    return {paths.ETCD_SETTINGS: member_setup.as_environment(settings), paths.ETCD_UNIT: unit}


def has_data(ctx: Context) -> bool:
    return ctx.facts.has(f"{paths.ETCD_DATA}/member") and not ctx.will_change(ClearHost)


def host_is_suitable(ctx: Context) -> Iterator[Failure]:
    yield from host_preflight.machine(ctx)
    if ctx.facts.units["etcd-member"].stopped:
        yield from addresses.ports_are_free(ctx, PORTS)
    yield from host_preflight.can_write(
        ctx, [paths.ETCD_UNIT, paths.ETCD_SETTINGS, f"{paths.ETCD_DATA}/member"]
    )
    addresses.peer_address(ctx)


class Certificates(Step):
    """Issues the member's certificate and copies the etcd CA to its host.

    As with kubeadm, every member gets the CA's key, so that the cluster does not depend on Nodeyard.
    """

    name = "etcd-certificates"
    title = "Issue the etcd member's certificate"
    irreversible = True

    def __init__(self, origin: Origin) -> None:
        self.origin = origin

    def names(self, ctx: Context) -> list[str]:
        names = [
            ctx.node.kubernetes_name,
            addresses.peer_address(ctx),
            self.origin.virtual_ip,
            "localhost",
            "127.0.0.1",
            "::1",
        ]
        return list(dict.fromkeys(filter(None, names)))

    def check(self, ctx: Context) -> Verdict:
        facts, names = ctx.facts, self.names(ctx)
        certificate = facts.files.get(paths.ETCD_CERTIFICATE, "")
        is_whole = facts.has(paths.ETCD_KEY) and pki.is_issued_by(
            certificate, facts.files.get(paths.ETCD_CA, "")
        )
        if is_whole and pki.names_in(certificate) >= set(names) and not ctx.will_change(ClearHost):
            return Done()
        folder, says = (
            f"{paths.ETCD_FOLDER}/pki",
            "Write the etcd CA and a certificate for {new} to {target}.",
        )
        return Needed([Change("issue-certificate", folder, new=", ".join(names), says=says)])

    def apply(self, ctx: Context) -> None:
        ca = self.origin.ca(ctx)
        own = issuing.issue(ca, ctx.node.kubernetes_name, self.names(ctx))
        # The certificate is written last, because `check` takes it as proof that the other files exist.
        files = {paths.ETCD_CA_KEY: ca.key, paths.ETCD_CA: ca.certificate, paths.ETCD_KEY: own.key}
        ctx.run_command(write_secrets(files | {paths.ETCD_CERTIFICATE: own.certificate}))


class Uninstall(Step):
    name = "uninstall-etcd"
    title = "Remove etcd and the member's data from the host"
    irreversible = True

    def check(self, ctx: Context) -> Verdict:
        deletions = [
            Change("delete-file", path, says="Delete {target}", destructive=path == paths.ETCD_DATA)
            for path in filter(ctx.facts.has, TRACES)
        ]
        return Needed([systemctl("stop", "etcd-member"), *deletions]) if deletions else Done()

    def apply(self, ctx: Context) -> None:
        units = f"{virtual_ip.ETCD.unit} etcd-member"
        ctx.run_command(script("remove-units", units=units, paths=" ".join(TRACES)))


class UninstallFormerMember(Uninstall, IfReachable):
    """Uninstalls etcd only if the host's member belonged to this cluster and has been removed from it."""

    left_undone = (
        "etcd's data and keys stay on the host. When the host is reachable again, run `etcd-remove` on it."
    )

    def __init__(self, member_id: str = "", removed_by: Sequence[StepRef] = ()) -> None:
        """`removed_by` are the steps that remove the member. An empty id means the member on this host."""
        self.member_id, self.removed_by = member_id, removed_by

    def check(self, ctx: Context) -> Verdict:
        verdict = super().check(ctx)
        if isinstance(verdict, Done):
            return verdict
        if problems := list(is_of_this_etcd(ctx)):
            return Blocked(problems)
        there = health.read(ctx.etcd).at(*ctx.facts.addresses)
        goes = there and ctx.will_change(*self.removed_by) and self.member_id in ("", there.member_id)
        return Done() if there and not goes else verdict


class ClearHost(UninstallFormerMember):
    """Removes a former member before an install. On a resume, it removes what this run installed."""

    name = "clear-member"

    def __init__(self, replaced_id: str, installed_by: Sequence[Step]) -> None:
        super().__init__(replaced_id, [RemoveMemberFirst])
        self.installed_by = installed_by

    def cleans_up(self, ctx: Context) -> bool:
        return ctx.has_changed(*self.installed_by)


def is_of_this_etcd(ctx: Context) -> Iterator[Failure]:
    ca = ctx.facts.files.get(paths.ETCD_CA, "")
    if (ca or ctx.facts.has(f"{paths.ETCD_DATA}/member")) and not pki.same_ca(ca, ctx.etcd.ca):
        yield Failure(
            f"{ctx.node} has a member of a different etcd cluster than the one that {ctx.cluster} uses.",
            "Run `etcd-remove` in the cluster that the member belongs to first.",
        )
