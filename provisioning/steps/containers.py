"""The Kubernetes containers that run on a host, as containerd or CRI-O has them. No crictl is needed."""

import json
from collections.abc import Collection
from dataclasses import dataclass

from provisioning.engine.changes import Change
from provisioning.engine.step import Needed, Verdict, needs
from provisioning.remote import paths, sections
from provisioning.remote.shell import Script
from provisioning.steps import drain, hub_on_host, membership
from provisioning.steps.changes import stop_pods
from provisioning.steps.context import Context, Step
from provisioning.steps.host import runtime
from provisioning.steps.hub_health import POD_PORT
from provisioning.steps.objects import full_name
from provisioning.steps.scripts import script

CRI = "io.kubernetes.cri"
# They do not reach the API through the hub, and a restart of these would be an outage.
CONTROL_PLANE = {"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}
HUBS = {"yurthub", "yurt-hub"}


@dataclass(frozen=True)
class Container:
    id: str
    pod: str
    name: str  # empty for a pod's sandbox
    started_at: float
    api_port: str


def parse_containers(output: bytes) -> list[Container]:
    containers = []
    for container_id, text in sections.titled(sections.split(output), "container").items():
        started_at, _, configuration = text.partition("\n")
        try:
            spec = json.loads(configuration)
            pod, name = _identity(spec["annotations"])
        except (ValueError, KeyError):  # it ended while it was being read, or is not a pod's
            continue
        environment = dict(entry.partition("=")[::2] for entry in spec["process"].get("env", []))
        api_port = environment.get("KUBERNETES_SERVICE_PORT", "")
        containers.append(Container(container_id, pod, name, float(started_at), api_port))
    return sorted(containers, key=lambda container: (container.pod, container.name))


def _identity(notes: dict[str, str]) -> tuple[str, str]:
    if f"{CRI}.sandbox-name" in notes:
        pod = f"{notes[f'{CRI}.sandbox-namespace']}/{notes[f'{CRI}.sandbox-name']}"
        return pod, notes.get(f"{CRI}.container-name", "")
    name = notes["io.kubernetes.container.name"]
    pod = f"{notes['io.kubernetes.pod.namespace']}/{notes['io.kubernetes.pod.name']}"
    return pod, "" if name == "POD" else name


def running(ctx: Context) -> list[Container]:
    return parse_containers(
        ctx.shell.read(script("containers", mark=sections.MARK, unit=runtime.of(ctx.facts).unit))
    )


def stop(ctx: Context, chosen: list[Container], seconds: int) -> Script:
    ids = " ".join(container.id for container in chosen)
    return script("stop-containers", ids=ids, seconds=seconds, ctr=runtime.of(ctx.facts).ctr)


def stop_running_pods(ctx: Context, spared: Collection[str] = ()) -> list[Change]:
    return stop_pods(sorted({one.pod for one in running(ctx) if one.pod not in spared}))


class StopContainers(Step):
    irreversible = True

    def chosen(self, ctx: Context) -> list[Container]:
        raise NotImplementedError

    def apply(self, ctx: Context) -> None:
        ctx.run_command(stop(ctx, self.chosen(ctx), seconds=30), stoppable=True)


class RestartContainersBehindHub(StopContainers):
    """They were told that the API is at the hub's address. The kubelet starts those that we stop anew."""

    name = "restart-containers"
    title = "Restart the containers that were started behind YurtHub"

    def chosen(self, ctx: Context) -> list[Container]:
        facts, kubelet = ctx.facts, membership.kubelet_of(ctx.facts)
        since, hub = facts.changed_at.get(paths.HUB_KUBECONFIG), hub_on_host.find(facts)
        if since is None and not kubelet.wirings and (hub is None or hub.is_for_workloads_only):
            return []
        until = float("inf") if kubelet.wirings else kubelet.switched_at
        return [
            container
            for container in running(ctx)
            if container.name
            and not (container.name in CONTROL_PLANE | HUBS and container.pod.startswith("kube-system/"))
            and (container.api_port == str(POD_PORT) or (since and since < container.started_at < until))
        ]

    def check(self, ctx: Context) -> Verdict:
        chosen = self.chosen(ctx)
        pods = drain.pods_on(ctx, ctx.node_object()) if chosen else []
        one_shot = {full_name(pod) for pod in pods if pod["spec"].get("restartPolicy") == "Never"}
        return needs(_restart(container, ends_it=container.pod in one_shot) for container in chosen)


def _restart(container: Container, *, ends_it: bool) -> Change:
    says = "Restart the container {old} of the pod {target}"
    if ends_it:
        says = "End the container {old} of the pod {target} for good, since its restartPolicy is Never"
    return Change("restart-container", container.pod, container.name, says=says, destructive=ends_it)


class StopRemainingPods(StopContainers):
    name = "stop-pods"
    title = "Stop the pods that remain"

    def chosen(self, ctx: Context) -> list[Container]:
        return running(ctx)

    def check(self, ctx: Context) -> Verdict:
        if ctx.will_change("kubeadm-reset"):
            says = "Stop any container that kubeadm leaves running."
            return Needed([Change("stop-containers", says=says)])
        return needs(stop_pods(sorted({container.pod for container in self.chosen(ctx)})))
