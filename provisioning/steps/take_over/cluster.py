"""Making the settings that kubeadm stores in the cluster fit a host that no other installer has prepared."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import yaml

from provisioning.engine.step import Blocked, Done, Needed, Verdict
from provisioning.errors import Failure
from provisioning.remote import paths
from provisioning.remote.kube import Object
from provisioning.scripts import script
from provisioning.state import kube_proxy
from provisioning.steps.base import kubeadm_config
from provisioning.steps.base.changes import edit_file
from provisioning.steps.base.cluster_access import control_planes_of, split_endpoint
from provisioning.steps.base.context import Context, Step
from provisioning.steps.etcd import topology


def steps() -> list[Step]:
    return [
        # This is first, because kubeadm-config says which path to replace.
        EditConfigMap("kubelet-config", "kubelet", _with_usual_folder),
        EditConfigMap("kubeadm-config", kubeadm_config.KEY, _with_usual_folder),
        EditConfigMap("kube-proxy", kube_proxy.KEY, _with_endpoint),
    ]


def _folder(ctx: Context) -> str:
    return str(kubeadm_config.read(ctx.kube).get("certificatesDir") or paths.PKI).rstrip("/")


def _with_usual_folder(ctx: Context, text: str) -> str:
    return re.sub(rf"(?<![\w./-]){re.escape(_folder(ctx))}(?![\w.-])", paths.PKI, text)


def with_usual_paths(ctx: Context, document: dict[str, Any]) -> dict[str, Any]:
    return dict(yaml.safe_load(_with_usual_folder(ctx, yaml.safe_dump(document))))


def _with_endpoint(ctx: Context, text: str) -> str:
    local = kube_proxy.local_server(ctx.kube, ctx.cluster.endpoint)
    return text.replace(local, f"https://{ctx.cluster.endpoint}") if local else text


def lacks_link(ctx: Context) -> Failure:
    return Failure(
        f"{paths.PKI} on {ctx.node} does not lead to the cluster's certificates.",
        f"Make {paths.PKI} a symbolic link to {_folder(ctx)}, as Kubespray does.",
    )


def has_link(ctx: Context) -> Iterator[Failure]:
    if not ctx.shell.read(script("same-folder", one=paths.PKI, other=_folder(ctx))):
        yield lacks_link(ctx)


def keeps_failover(ctx: Context) -> Iterator[Failure]:
    planes, host = control_planes_of(ctx, ctx.cluster), split_endpoint(ctx.cluster.endpoint)[0]
    if (
        len(planes) > 1
        and host != ctx.cluster.virtual_ip
        and kube_proxy.local_server(ctx.kube, ctx.cluster.endpoint)
    ):
        for plane in (one for one in planes if host in topology.names_of(one)):
            yield Failure(
                "kube-proxy now reaches every API server through a proxy on its node. "
                f"It would use the cluster's endpoint, which is an address of {plane}, "
                f"and so would get no updates while {plane} is down.",
                "Give the cluster a load balancer with its installer, and run `adopt`. "
                "To accept that, or if the address moves to another host by itself, set `single_endpoint`.",
            )


class EditConfigMap(Step):
    def __init__(self, config_map: str, key: str, edit: Callable[[Context, str], str]) -> None:
        self.config_map, self.key, self.edit = config_map, key, edit
        self.name, self.title = (
            f"edit-{config_map}",
            f"Give the ConfigMap {config_map} kubeadm's usual values",
        )
        self.path = f"/api/v1/namespaces/kube-system/configmaps/{config_map}"

    def check(self, ctx: Context) -> Verdict:
        stored = ctx.kube.get(self.path) or {}
        old = (stored.get("data") or {}).get(self.key)
        if old is None or (new := self.edit(ctx, old)) == old:
            return Done()
        return Needed([edit_file(f"kube-system/{self.config_map}", old, new)], found=(stored, new))

    def apply(self, ctx: Context, stored: Object, new: str) -> None:
        ctx.save(old=stored["data"][self.key], new=new)
        ctx.kube.replace(self.path, stored | {"data": stored["data"] | {self.key: new}})

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return [RestoreConfigMap(self, saved["old"], saved["new"])] if saved else []


class RestoreConfigMap(EditConfigMap):
    def __init__(self, of: EditConfigMap, old: str, new: str) -> None:
        super().__init__(of.config_map, of.key, lambda *_: old)
        self.name, self.title, self.written = f"undo-{of.name}", f"Restore the ConfigMap {of.config_map}", new

    def check(self, ctx: Context) -> Verdict:
        verdict = super().check(ctx)
        if isinstance(verdict, Needed) and verdict.found[0]["data"][self.key] != self.written:
            cause = f"The ConfigMap {self.config_map} has been edited since the original run changed it."
            return Blocked([Failure(cause, "Keep it as it is, or edit it by hand.")])
        return verdict
