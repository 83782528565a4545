"""Completing a node's registration with the values that depend on its host."""

import re
from dataclasses import replace

from provisioning.remote import paths, sections
from provisioning.scripts import script
from provisioning.state import runtime
from provisioning.state.kubelets import desired
from provisioning.state.objects import api_server_addresses
from provisioning.state.registration import Registration
from provisioning.steps.base.context import Context
from provisioning.steps.host import kubelet_in_effect


def for_host(ctx: Context, registration: Registration) -> Registration:
    flags = desired.arguments(ctx.cluster, ctx.node, registration.kubelet_args)
    # kubeadm may have stored the path of systemd-resolved's file for all nodes, if the first node had it.
    resolv_conf = kubelet_in_effect.after_join(ctx, "resolv-conf", flags)
    if resolv_conf == paths.SYSTEMD_RESOLV_CONF and not ctx.facts.has(resolv_conf):
        flags = {"resolv-conf": paths.RESOLV_CONF} | flags
    return replace(registration, kubelet_args=flags, cri_socket=runtime.of(ctx.facts).socket)


def worker_address(ctx: Context, registration: Registration) -> str:
    """Return the address to give the kubelet, or "" if its own choice is right.

    A given address is fixed, so a host that gets its address by DHCP is better off without.
    """
    facts = ctx.facts
    if kubelet_in_effect.after_join(ctx, "node-ip", registration.kubelet_args):
        return ""
    # With a cloud provider, the kubelet reports no address until the provider has initialized the Node.
    if ctx.cluster.cloud_provider:
        return ctx.node.address if facts.owns(ctx.node.address) else ""
    if (
        "ip" not in facts.programs
        or len(facts.addresses) < 2
        or not (servers := api_server_addresses(ctx.kube))
    ):
        return ""
    reading = script("routes", mark=sections.MARK, name=ctx.node.kubernetes_name, target=servers[0])
    found = sections.split(ctx.shell.read(reading))
    on_the_way = _word_after("src", found["target"])
    by_name = [line.split()[0] for line in found["name"].splitlines() if line.strip()]
    own_names = sorted(filter(facts.owns, by_name), key=lambda address: ":" in address)
    interface = re.escape(_word_after("dev", found["default"]))
    by_route = re.findall(rf"(?m)^\d+: {interface} +inet ([\d.]+)", found["addresses"])
    return "" if [on_the_way] == [*own_names, *by_route][:1] else on_the_way


def _word_after(keyword: str, text: str) -> str:
    return "".join(re.findall(rf" {keyword} (\S+)", text)[:1])
