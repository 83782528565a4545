"""YurtHub as a systemd service, on the kubelet's own certificate."""

from collections.abc import Callable, Sequence
from typing import Any

from provisioning.engine.step import Done, Needed, Verdict, Wait
from provisioning.errors import Failure
from provisioning.remote import artifacts, local_http, paths, pki
from provisioning.remote.kube import Object
from provisioning.remote.shell import last_words
from provisioning.steps import hub_certificate
from provisioning.steps.context import Context, Step
from provisioning.steps.kinds import Absent, Binary, Contents, Files, Unit, Until
from provisioning.steps.scripts import script, unit_file

PROXY_PORT, HEALTH_PORT, POD_PORT = 10261, 10267, 10268
REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
HEAD_START_SECONDS = 2  # for yurt-manager's approver, where there is one
UNIT_FILES = (paths.HUB_UNIT, paths.HUB_DROP_IN)
STATE = (paths.HUB_FOLDER, paths.HUB_CACHE)


def steps(unit_files: Callable[[Context], Contents]) -> list[Step]:
    return [
        ClearForeignState(),
        binary(),
        Files("hub-unit", "Write YurtHub's unit", unit_files, then=script("reload-units")),
        HubService(),
        HubCertificate(),
        HubReady(),
    ]


def binary() -> Binary:
    def artifact(ctx: Context) -> artifacts.Artifact:
        return artifacts.yurthub(ctx.cluster.yurthub_version, ctx.facts.architecture)

    return Binary("hub-binary", "Install YurtHub", paths.HUB_BINARY, artifact)


def unit_files(ctx: Context, *, mode: str, pool: str, node_ip: str) -> Contents:
    arguments = {
        "node-name": ctx.node.kubernetes_name,
        "nodepool-name": pool,
        "working-mode": mode,
        # From the inventory: a kubelet that is already redirected would name the hub itself.
        "server-addr": f"https://{ctx.cluster.endpoint}",
        "bootstrap-mode": "kubeletcertificate",
        "bind-address": "127.0.0.1",
        "namespace": "kube-system",
        "v": "2",
    }
    if node_ip:
        arguments["node-ip"] = node_ip.partition(",")[0]
    arguments |= dict(sorted(ctx.cluster.yurthub_args.items()))
    line = " ".join(f"--{name}={value}" for name, value in arguments.items()).replace("%", "%%")
    return {
        paths.HUB_UNIT: unit_file("yurthub.service"),
        paths.HUB_DROP_IN: unit_file("10-yurthub.conf", arguments=line),
    }


class ClearForeignState(Absent):
    """A hub would go on using a certificate and a cache from another cluster, or of another node."""

    def __init__(self) -> None:
        super().__init__("hub-old-state", "Clear YurtHub's state from another cluster", STATE)

    def present(self, ctx: Context) -> list[str]:
        found = ctx.facts.files.get(paths.HUB_CERTIFICATE, "")
        is_ours = pki.is_issued_by(found, ctx.cluster.ca_certificate)
        is_ours &= pki.common_name(found) == f"system:node:{ctx.node.kubernetes_name}"
        return super().present(ctx) if found and not is_ours else []

    def apply(self, ctx: Context) -> None:
        ctx.run_command(script("remove-hub", paths=" ".join(STATE)))


class HubService(Unit):
    def __init__(self) -> None:
        reads = (paths.HUB_BINARY, *UNIT_FILES)
        super().__init__(
            "hub-service",
            "Run YurtHub, now and at boot",
            "yurthub",
            reads=reads,
            after=("hub-old-state", "hub-binary", "hub-unit"),
        )

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        if saved.get("running"):
            return super().undo(saved)
        return [
            *super().undo(saved),
            Absent("undo-hub-state", "Delete YurtHub's certificate and cache", STATE),
        ]


def _fail_if_crashing(ctx: Context) -> None:
    unit = ctx.facts.units["yurthub"]
    if not ctx.waited:
        ctx.save(restarts=unit.restarts)
    if unit.stopped or unit.restarts >= ctx.outputs(ctx.step.name).get("restarts", 0) + 2:
        journal = ctx.shell.read(script("journal", unit="yurthub")).decode(errors="replace")
        ctx.log(journal)
        said = last_words("\n".join(line for line in journal.splitlines() if "yurthub.service" not in line))
        raise Failure(
            f"YurtHub does not stay up on {ctx.node}: {said}.",
            "Correct the cluster's yurthub_version or yurthub_args and convert again, or revert.",
        )


class HubCertificate(Step):
    name = "hub-certificate"
    title = "See to YurtHub's serving certificate"

    def check(self, ctx: Context) -> Verdict:
        if ctx.facts.files.get(paths.HUB_CERTIFICATE) and not ctx.will_change("hub-old-state"):
            return Done()
        return Needed(
            "Unless something else does, approve the hub's request, after checking its requester and names.\n"
        )

    def apply(self, ctx: Context) -> None:
        _fail_if_crashing(ctx)
        status = self._approve(ctx) if ctx.waited >= HEAD_START_SECONDS else ""
        remedy = "Read `kubectl get csr` and `journalctl -u yurthub` on the host, then resume."
        raise Wait("YurtHub's serving certificate", ctx.timeout, remedy, status=status)

    def _approve(self, ctx: Context) -> str:
        """Approve the newest of the hub's requests, and say how things stand."""
        name, kube = ctx.node.kubernetes_name, ctx.kube
        service = kube.get("/api/v1/namespaces/default/services/kubernetes") or {"spec": {}}
        addresses = [*ctx.facts.addresses, *service["spec"].get("clusterIPs", [])]
        requests = kube.list(REQUESTS, fieldSelector=f"spec.signerName={hub_certificate.SIGNER}")
        requests = [one for one in requests if one["spec"].get("username") == f"system:node:{name}"]
        status = "The hub has not asked for one."
        for request in sorted(requests, key=lambda one: one["metadata"]["creationTimestamp"], reverse=True):
            request_name = request["metadata"]["name"]
            if objection := hub_certificate.objection(request, name, addresses):
                status = f"The request {request_name} was not approved: {objection}."
                continue
            conditions = [condition["type"] for condition in request.get("status", {}).get("conditions", [])]
            if not conditions:
                kube.replace(f"{REQUESTS}/{request_name}/approval", _approved(request, str(ctx.run)))
                ctx.log(f"Approved the request {request_name} of system:node:{name}.")
            return f"Its request {request_name} is {', '.join(conditions) or 'Approved'}."
        return status


def _approved(request: Object, by: str) -> Object:
    condition = {"type": "Approved", "status": "True", "reason": "Nodeyard", "message": f"Approved by {by}."}
    return request | {"status": {"conditions": [condition]}}


class HubReady(Until):
    name = "hub-ready"
    title = "Wait until YurtHub is ready"
    what = "YurtHub to be ready"
    remedy = "Read `journalctl -u yurthub` on the host, then resume or revert."
    after = ["hub-service"]
    repeats = True

    def unmet(self, ctx: Context) -> str:
        status, body = local_http.get(ctx.shell, HEALTH_PORT, "/v1/readyz")
        return "" if status == 200 else f"It says: {body or 'nothing'}."

    def apply(self, ctx: Context) -> None:
        _fail_if_crashing(ctx)
        super().apply(ctx)


class RemoveHub(Absent):
    irreversible = False

    def __init__(self) -> None:
        everything = (*UNIT_FILES, paths.HUB_BINARY, paths.HUB_KUBECONFIG, *STATE)
        super().__init__("remove-hub", "Stop and remove YurtHub", everything)

    def check(self, ctx: Context) -> Verdict:
        verdict = super().check(ctx)
        return (
            verdict
            if ctx.facts.units["yurthub"].stopped
            else Needed(f"systemctl disable --now yurthub\n{verdict.diff}")
        )

    def apply(self, ctx: Context) -> None:
        ctx.remember(files={path: ctx.facts.files.get(path) for path in UNIT_FILES})
        ctx.run_command(script("remove-hub", paths=" ".join(self.paths)))

    def undo(self, saved: dict[str, Any]) -> Sequence[Step] | None:
        files = saved.get("files", {})
        return steps(lambda _: files) if files.get(paths.HUB_UNIT) else None
