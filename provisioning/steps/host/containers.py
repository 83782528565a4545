"""Listing and stopping the Kubernetes containers on a host, under containerd or CRI-O, without crictl."""

import json
from collections.abc import Collection
from dataclasses import dataclass

from provisioning.engine.changes import Change
from provisioning.remote import sections
from provisioning.remote.shell import Script
from provisioning.scripts import script
from provisioning.state import runtime
from provisioning.steps.base.changes import stop_pods
from provisioning.steps.base.context import Context, Step

CRI = "io.kubernetes.cri"
# These containers do not use YurtHub, and restarting them would cause an outage.
CONTROL_PLANE = {"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}


@dataclass(frozen=True)
class Container:
    id: str
    pod: str
    name: str  # empty for a pod's sandbox
    started_at: float
    api_port: str
    pid_file: str


def parse_containers(output: bytes) -> list[Container]:
    containers = []
    for container_id, text in sections.of_kind(sections.split(output), "container").items():
        try:
            pid_file, started_at, configuration = text.split("\n", 2)
            spec = json.loads(configuration)
            pod, name = _identity(spec["annotations"])
        except (ValueError, KeyError):  # the container exited while it was read, or is not in a pod
            continue
        environment = dict(entry.partition("=")[::2] for entry in spec["process"].get("env", []))
        api_port = environment.get("KUBERNETES_SERVICE_PORT", "")
        containers.append(Container(container_id, pod, name, float(started_at), api_port, pid_file))
    return sorted(containers, key=lambda container: (container.pod, container.name))


def _identity(annotations: dict[str, str]) -> tuple[str, str]:
    if f"{CRI}.sandbox-name" in annotations:
        pod = f"{annotations[f'{CRI}.sandbox-namespace']}/{annotations[f'{CRI}.sandbox-name']}"
        return pod, annotations.get(f"{CRI}.container-name", "")
    name = annotations["io.kubernetes.container.name"]
    pod = f"{annotations['io.kubernetes.pod.namespace']}/{annotations['io.kubernetes.pod.name']}"
    return pod, "" if name == "POD" else name


def running(ctx: Context) -> list[Container]:
    reading = script("containers", mark=sections.MARK, unit=runtime.of(ctx.facts).unit)
    return parse_containers(ctx.shell.read(reading))


def stop(ctx: Context, chosen: list[Container], seconds: int) -> Script:
    listed = "\n".join(f"{container.id} {container.pid_file}" for container in chosen)
    return script("stop-containers", containers=listed, seconds=seconds, ctr=runtime.of(ctx.facts).ctr)


def stop_running_pods(ctx: Context, spared: Collection[str] = ()) -> list[Change]:
    return stop_pods(sorted({one.pod for one in running(ctx) if one.pod not in spared}))


class StopContainers(Step):
    irreversible = True

    def chosen(self, ctx: Context) -> list[Container]:
        raise NotImplementedError

    def apply(self, ctx: Context) -> None:
        ctx.run_command(stop(ctx, self.chosen(ctx), seconds=30), stoppable=True)
