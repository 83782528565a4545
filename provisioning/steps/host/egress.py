"""Configuring a host's outbound connections: the cluster's private CAs, proxy and registry mirrors."""

import json
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_network
from urllib.parse import quote, urlsplit

from nodes.models import Cluster
from provisioning.engine.step import Done, Needed, Verdict
from provisioning.remote import paths
from provisioning.remote.facts import Facts
from provisioning.remote.shell import Script
from provisioning.scripts import script, unit_file
from provisioning.state import runtime
from provisioning.state.hub_setup import HUB_ADDRESS
from provisioning.state.kubelets.base import Contents
from provisioning.state.objects import service_addresses
from provisioning.state.runtime import MANAGED_MARK, RESTARTS, Runtime
from provisioning.steps.base.cluster_access import split_endpoint
from provisioning.steps.base.context import Context
from provisioning.steps.base.files import Files

HEADER = f"# {MANAGED_MARK}, from the cluster's settings.\n"


def steps() -> list[Files]:
    def trust(ctx: Context) -> Script:
        return script("update-trust") + _restart(ctx)

    def cas(ctx: Context) -> Contents:
        return ca_files(ctx.facts, ctx.cluster)

    return [
        Files("trusted-cas", "Trust the cluster's private CAs", cas, trust, RESTARTS),
        Files("proxy", "Configure the HTTP proxy", wanted_proxy_files, _restart, RESTARTS),
        Mirrors(),
    ]


def wanted_proxy_files(ctx: Context) -> Contents:
    return proxy_files(_runtime(ctx), ctx.cluster, _api_for_pods(ctx) if ctx.cluster.proxy else [])


def _runtime(ctx: Context) -> Runtime:
    return runtime.of(ctx.facts, ctx.cluster)


def _restart(ctx: Context) -> Script:
    return script("reload-units") + script("restart-if-active", unit=_runtime(ctx).unit)


def _api_for_pods(ctx: Context) -> list[str]:
    """Return the addresses at which pods reach the API server, which must bypass the proxy.

    CNI plugins such as Calico inherit the runtime's proxy settings, and call the API server as a pod does.
    """
    if ctx.cluster.endpoint:
        return [*service_addresses(ctx.kube), HUB_ADDRESS]
    ranges = ctx.blueprint.service_range.split(",")
    return [*(str(ip_network(one.strip())[1]) for one in ranges), HUB_ADDRESS]


def ca_files(facts: Facts, cluster: Cluster) -> Contents:
    path = paths.RHEL_CAS if "update-ca-trust" in facts.programs else paths.DEBIAN_CAS
    return {path: "\n".join(cluster.trusted_cas.splitlines()) + "\n" if cluster.trusted_cas else None}


def proxy_files(host_runtime: Runtime, cluster: Cluster, api_for_pods: list[str]) -> Contents:
    drop_in = paths.proxy_drop_in(host_runtime.unit)
    if not cluster.proxy:
        return dict.fromkeys((drop_in, paths.PROXY_SETTINGS))
    # Percent-encoding makes the login safe inside shell quotes, and lets the log masking recognize it.
    login = ":".join(quote(part, safe="") for part in cluster.proxy_login.split(":", 1))
    url = cluster.proxy.replace("://", f"://{login}@") if login else cluster.proxy
    internal = ["localhost", "127.0.0.1", "::1", ".svc", ".cluster.local", *api_for_pods]
    direct = ",".join(
        dict.fromkeys(filter(None, [*internal, split_endpoint(cluster.endpoint)[0], *cluster.no_proxy]))
    )
    settings = {"http_proxy": url, "https_proxy": url, "no_proxy": direct}
    lines = (f'{name}="{value}"\n{name.upper()}="{value}"\n' for name, value in settings.items())
    return {paths.PROXY_SETTINGS: HEADER + "".join(lines), drop_in: unit_file("90-nodeyard-proxy.conf")}


def mirror_files(facts: Facts, host_runtime: Runtime, cluster: Cluster) -> Contents:
    """Return the mirror files by path, with None for files that Nodeyard wrote and should delete."""
    mirrors = {
        registry: [url.rstrip("/") for url in urls.split(",")]
        for registry, urls in sorted(cluster.registry_mirrors.items())
    }
    if host_runtime == runtime.K3S:
        document = {"mirrors": {registry: {"endpoint": urls} for registry, urls in mirrors.items()}}
        wanted = {paths.K3S_REGISTRIES: json.dumps(document, indent=2) + "\n"}
    elif host_runtime == runtime.CRI_O:
        mirrors = {name: urls for name, urls in mirrors.items() if name not in _existing_crio_entries(facts)}
        wanted = {paths.CRIO_REGISTRIES: "".join(_for_crio(*entry) for entry in mirrors.items())}
    else:
        wanted = {
            _hosts_file(registry): "".join(map(_for_containerd, urls)) for registry, urls in mirrors.items()
        }
    places = (paths.CONTAINERD_REGISTRIES, paths.CRIO_REGISTRIES, paths.K3S_REGISTRIES)
    managed = sorted(
        path for path, text in facts.files.items() if path.startswith(places) and MANAGED_MARK in text
    )
    return dict.fromkeys(managed) | {path: HEADER + text for path, text in wanted.items() if mirrors}


def _existing_crio_entries(facts: Facts) -> dict[str, str]:
    """Return, for each registry that the host's CRI-O files already configure, the path of that file.

    An entry from Nodeyard would replace the existing entry entirely, including `blocked` or `insecure`.
    """
    found: dict[str, str] = {}
    for path, text in facts.files.items():
        if path.startswith(paths.CRIO_OWN_REGISTRIES) and path != paths.CRIO_REGISTRIES:
            with suppress(tomllib.TOMLDecodeError, AttributeError, TypeError):
                entries = tomllib.loads(text).get("registry", [])
                found |= {one.get("prefix") or one.get("location"): path for one in entries}
    return found


def overridden_mirrors(ctx: Context) -> Iterator[tuple[str, str, str]]:
    """Yield (registry, URL, path) for each mirror that a file not managed by Nodeyard overrides."""
    facts, host_runtime = ctx.facts, _runtime(ctx)
    for registry, urls in sorted(ctx.cluster.registry_mirrors.items()):
        if host_runtime == runtime.CRI_O:
            path = _existing_crio_entries(facts).get(registry, "")
        else:
            path = paths.K3S_REGISTRIES if host_runtime == runtime.K3S else _hosts_file(registry)
        if path and MANAGED_MARK not in (text := facts.files.get(path, MANAGED_MARK)):
            yield from ((registry, url, path) for url in urls.split(",") if urlsplit(url).netloc not in text)


def _hosts_file(registry: str) -> str:
    return f"{paths.CONTAINERD_REGISTRIES}/{registry}/hosts.toml"


def _for_containerd(url: str) -> str:
    override_path = "override_path = true\n" if urlsplit(url).path else ""
    return f'[host."{url}"]\ncapabilities = ["pull", "resolve"]\n{override_path}'


def _for_crio(registry: str, urls: list[str]) -> str:
    mirrors = (
        f'[[registry.mirror]]\nlocation = "{url.netloc}{url.path.removeprefix("/v2")}"\n'
        f"insecure = {json.dumps(url.scheme == 'http')}\n"
        for url in map(urlsplit, urls)
    )
    return f'[[registry]]\nlocation = "{registry}"\n{"".join(mirrors)}'


class Mirrors(Files):
    """Writes the registry mirror files. An existing file that Nodeyard did not write is kept."""

    def __init__(self) -> None:
        super().__init__(
            "registry-mirrors", "Configure the registry mirrors", self._managed_files, _restart, RESTARTS
        )

    def _split(self, ctx: Context) -> tuple[Contents, list[str]]:
        wanted = mirror_files(ctx.facts, _runtime(ctx), ctx.cluster)
        unmanaged = [path for path in wanted if MANAGED_MARK not in ctx.facts.files.get(path, MANAGED_MARK)]
        entries = _existing_crio_entries(ctx.facts) if _runtime(ctx) == runtime.CRI_O else {}
        unmanaged += [
            f"{name} in {entries[name]}" for name in ctx.cluster.registry_mirrors if name in entries
        ]
        return {path: text for path, text in wanted.items() if path not in unmanaged}, unmanaged

    def _managed_files(self, ctx: Context) -> Contents:
        return self._split(ctx)[0]

    def check(self, ctx: Context) -> Verdict:
        verdict, unmanaged = super().check(ctx), self._split(ctx)[1]
        warning = " ".join(
            f"{path} is not managed by Nodeyard, and overrides the cluster's registry_mirrors."
            for path in unmanaged
        )
        return Needed(verdict.changes, warning) if isinstance(verdict, Needed) else Done(warning)
