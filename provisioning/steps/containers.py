"""The Kubernetes containers that run on a host, as containerd has them. No crictl is needed."""

import json
from dataclasses import dataclass

from provisioning.engine.step import Done, Needed, Verdict
from provisioning.remote import paths, sections
from provisioning.steps import membership
from provisioning.steps.context import Context, Step
from provisioning.steps.hub import POD_PORT
from provisioning.steps.scripts import script

CRI = "io.kubernetes.cri"
# They do not reach the API through the hub, and a restart of these would be an outage.
CONTROL_PLANE = {"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}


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
            notes = spec["annotations"]
            pod = f"{notes[f'{CRI}.sandbox-namespace']}/{notes[f'{CRI}.sandbox-name']}"
        except (ValueError, KeyError):  # it ended while it was being read, or is not a pod's
            continue
        environment = dict(entry.partition("=")[::2] for entry in spec["process"].get("env", []))
        api_port = environment.get("KUBERNETES_SERVICE_PORT", "")
        containers.append(
            Container(container_id, pod, notes.get(f"{CRI}.container-name", ""), float(started_at), api_port)
        )
    return sorted(containers, key=lambda container: (container.pod, container.name))


def running(ctx: Context) -> list[Container]:
    return parse_containers(ctx.shell.read(script("containers", mark=sections.MARK)))


class StopContainers(Step):
    irreversible = True

    def chosen(self, ctx: Context) -> list[Container]:
        raise NotImplementedError

    def apply(self, ctx: Context) -> None:
        ids = " ".join(container.id for container in self.chosen(ctx))
        ctx.run_command(script("stop-containers", ids=ids, seconds=30), stoppable=True)


class RestartContainersBehindHub(StopContainers):
    """They were told that the API is at the hub's address. The kubelet starts those that we stop anew."""

    name = "restart-containers"
    title = "Restart the containers that were started behind YurtHub"

    def chosen(self, ctx: Context) -> list[Container]:
        facts = ctx.facts
        since = facts.changed_at.get(paths.HUB_KUBECONFIG)
        if since is None and facts.units["yurthub"].stopped:
            return []
        until = (
            float("inf") if membership.is_redirected(facts) else facts.changed_at.get(paths.KUBELET_FLAGS, 0)
        )
        return [
            container
            for container in running(ctx)
            if container.name
            and not (container.name in CONTROL_PLANE and container.pod.startswith("kube-system/"))
            and (container.api_port == str(POD_PORT) or (since and since < container.started_at < until))
        ]

    def check(self, ctx: Context) -> Verdict:
        lines = [f"Restart the container {one.name} of the pod {one.pod}\n" for one in self.chosen(ctx)]
        note = "A pod whose restartPolicy is Never ends instead.\n"
        return Needed("".join(lines) + note) if lines else Done()


class StopRemainingPods(StopContainers):
    name = "stop-pods"
    title = "Stop the pods that remain"

    def chosen(self, ctx: Context) -> list[Container]:
        return running(ctx)

    def check(self, ctx: Context) -> Verdict:
        if ctx.will_change("kubeadm-reset"):
            return Needed("Stop any container that kubeadm leaves running.\n")
        pods = sorted({container.pod for container in self.chosen(ctx)})
        return Needed("".join(f"Stop the pod {pod}\n" for pod in pods)) if pods else Done()
