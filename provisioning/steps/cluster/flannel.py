"""Flannel, the default pod network."""

from copy import deepcopy

from provisioning.remote import paths
from provisioning.remote.kube import Object
from provisioning.steps.base.context import Context
from provisioning.steps.cluster import pod_network
from provisioning.steps.host import cni


class Flannel(pod_network.PodNetwork):
    def __init__(self, pod_ranges: list[str]) -> None:
        super().__init__(pod_network.flannel(pod_ranges))

    def wanted(self, ctx: Context) -> list[Object]:
        """If Flannel is installed already, keep its folder for plugins, because the nodes rely on it."""
        objects = deepcopy(self.objects)
        daemon_set = next(item for item in objects if item["kind"] == "DaemonSet")
        volumes = {volume["name"]: volume for volume in daemon_set["spec"]["template"]["spec"]["volumes"]}
        volumes["plugins"]["hostPath"]["path"] = cni.pod_network(ctx).plugin_folder or paths.CNI_PLUGINS
        return objects
