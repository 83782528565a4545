"""Reading a host's pending OS updates, and whether the host needs a reboot."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from controlplane.errors import some_of
from provisioning.errors import Failure
from provisioning.remote import paths, sections
from provisioning.remote.facts import printable
from provisioning.remote.shell import Script
from provisioning.scripts import script
from provisioning.steps.base.context import Context
from provisioning.steps.host import packages

CACHE = "/var/cache/nodeyard/packages"
HELD = (
    "kubeadm",
    "kubelet",
    "kubectl",
    "kubernetes*",
    "cri-tools",
    "cri-o",
    "k3s*",
)  # `upgrade` changes these
Versions = Mapping[str, str]  # by package


class Update(NamedTuple):
    name: str
    old: str  # empty for a package that an update newly needs
    new: str


@dataclass(frozen=True)
class Available:
    updates: Sequence[Update]
    kept_back: Sequence[str] = ()  # held, or could be updated only by removing another package
    is_interrupted: bool = False  # dpkg has left packages unconfigured
    has_repositories: bool = True

    @property
    def versions(self) -> dict[str, str]:
        return {update.name: update.new for update in self.updates}


def apt_preferences(only: Versions | None) -> str:
    """Return pins that hold Kubernetes' packages and, with `only`, all that are not in it."""

    def pin(names: str, what: str, priority: int) -> str:
        return f"Package: {names}\nPin: {what}\nPin-Priority: {priority}\n\n"

    wanted = (pin(name, f"version {version}", 1002) for name, version in (only or {}).items())
    others = "" if only is None else pin("*", "release a=now", 1001)
    return pin(" ".join(HELD), "release a=now", 1001) + "".join(wanted) + others


def package_manager(ctx: Context, only: Versions | None, seconds: int) -> Script:
    manager = packages.manager(ctx.facts)
    if manager not in ("apt-get", "dnf"):
        cause = f"{ctx.node} has neither apt nor dnf, so Nodeyard cannot read its updates."
        raise Failure(cause, "Update the host with its own tools, between `drain` and `uncordon`.")
    return script(
        "package-manager",
        manager=manager,
        cache=CACHE,
        preferences=apt_preferences(only),
        excluded=",".join(HELD),
        proxy_settings=paths.PROXY_SETTINGS,
        seconds=seconds,
    )


def read(ctx: Context, *, refresh: bool, only: Versions | None = None, seconds: int = 0) -> Available:
    listing = script("list-updates", mark=sections.MARK, refresh=refresh)
    result = ctx.shell.run(package_manager(ctx, only, seconds or ctx.timeout) + listing)
    if result.status:
        lines = [line.strip() for line in result.errors.decode(errors="replace").splitlines() if line.strip()]
        reason = next((line for line in lines if re.match(r"(?i)e:|error", line)), "".join(lines[-1:]))
        raise Failure(
            f"The updates of {ctx.node} could not be listed: {reason[:400].rstrip('.')}.",
            "Fix the host's package repositories or its connection to them, and try again.",
        )
    return parse({title: printable(text) for title, text in sections.split(result.output).items()}, only)


def parse(found: Mapping[str, str], only: Versions | None) -> Available:
    has_repositories = bool(found["repositories"].strip())
    if "apt" in found:
        lines = re.findall(r"(?m)^Inst (\S+) (?:\[(\S+)\] )?\((\S+) ", found["apt"])
        kept = re.search(r"(?m)kept back:\n((?: .*\n)+)", found["apt"])
        updates = sorted({Update(*line) for line in lines})
        return Available(
            updates, kept[1].split() if kept else [], bool(found["interrupted"].strip()), has_repositories
        )
    installed = dict(re.findall(r"(?m)^(\S+) (\S+)$", found["installed"]))
    listed = re.findall(r"(?m)^(\S+\.\w+)\s+(\d\S*-\S+)\s+\S", found["dnf"].partition("Obsoleting")[0])
    updates = [Update(name, installed.get(name, ""), new) for name, new in listed]
    return Available(
        [one for one in updates if only is None or only.get(one.name) == one.new], (), False, has_repositories
    )


def installation(ctx: Context, available: Available) -> Script:
    """Return the script that installs exactly these updates."""
    in_rpm_form = (re.sub(r"\.(\w+)$", rf"-{one.new}.\1", one.name) for one in available.updates)
    return package_manager(ctx, available.versions, ctx.timeout) + script(
        "install-updates", packages=" ".join(in_rpm_form)
    )


def why_reboot(ctx: Context) -> str:
    """Return what awaits a reboot, or "" if nothing does."""
    names = ctx.shell.read(script("awaits-reboot")).decode(errors="replace").split()
    return some_of(sorted(set(names)), 5)


def no_repositories(ctx: Context) -> str:
    return f"{ctx.node} has no package repository, so its OS updates are unknown."
