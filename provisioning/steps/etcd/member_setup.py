"""Finding out how an etcd member runs on its host, whichever tool installed it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath

import yaml

from nodes.models import MANAGED_ETCD_UNIT
from provisioning.remote import paths, sections
from provisioning.remote.etcd import Member
from provisioning.remote.facts import parse_flags
from provisioning.scripts import script
from provisioning.state.static_pods import StaticPod
from provisioning.steps.base.context import Context

TLS_SETTINGS = [f"{side}{name}-file" for side in ("", "peer-") for name in ("cert", "key", "trusted-ca")]
WIPED_BY_KUBEADM = (paths.PKI, paths.MANIFESTS, paths.KUBELET_FOLDER, paths.STACKED_ETCD_DATA)

OF_ONE_MEMBER = re.compile(r"name|(data|wal)-dir|initial-cluster.*|.*-urls|.*-file|(peer-)?client-cert-auth")
# These change with etcd's version, so they must not outlive an upgrade.
KUBEADM_DEFAULTS = {
    "experimental-initial-corrupt-check": "true",
    "experimental-watch-progress-notify-interval": "5s",
    "feature-gates": "InitialCorruptCheck=true",
    "snapshot-count": "10000",
    "watch-progress-notify-interval": "5s",
}

Settings = dict[str, str]  # by flag name


@dataclass(frozen=True)
class MemberSetup:
    data_dir: str
    unit: str = ""
    manifest: str = ""
    pod: str = ""  # as namespace/name, without the node name that the kubelet appends
    wal_dir: str = ""
    files: list[str] = field(default_factory=list)  # the member's certificates and keys

    @property
    def is_managed(self) -> bool:
        return self.unit == MANAGED_ETCD_UNIT

    @property
    def at_risk(self) -> list[str]:
        """The member's paths that `kubeadm reset` would delete if it were run by hand."""
        used = filter(None, [self.manifest, self.data_dir, self.wal_dir, *self.files])
        return [path for path in used if any(map(PurePosixPath(path).is_relative_to, WIPED_BY_KUBEADM))]


def find(ctx: Context, member: Member) -> MemberSetup | None:
    """Return the member's setup on the context's host, or None if no process or settings match it."""
    candidates = on_host(ctx)
    for matches in (
        lambda settings: (
            set(settings.get("initial-advertise-peer-urls", "").split(",")) & set(member.peer_urls)
        ),
        lambda settings: member.name and settings.get("name") == member.name,
    ):
        if found := [setup for settings, setup in candidates if matches(settings)]:
            return found[0]
    return None


def on_host(ctx: Context) -> list[tuple[Settings, MemberSetup]]:
    folders = f"{paths.MANIFESTS} {paths.HELD_MANIFESTS}"
    found = list(parse(ctx.shell.read(script("etcd-setup", mark=sections.MARK, folders=folders))))
    if own := from_environment(ctx.facts.files.get(paths.ETCD_SETTINGS, "")):
        found.append((own, MemberSetup(paths.ETCD_DATA, unit=MANAGED_ETCD_UNIT, files=_files(own))))
    return found


def parse(output: bytes) -> Iterator[tuple[Settings, MemberSetup]]:
    found = sections.split(output)
    for pid, words in sections.of_kind(found, "words").items():
        settings = _from_config_file(found[f"config {pid}"]) or (
            from_environment(found[f"environment {pid}"]) | parse_flags(words.splitlines())
        )
        unit = re.search(r"(?m)/([^/\n]+\.service)$", found[f"cgroup {pid}"])
        # If a unit runs etcd in a container, the process is in the container's cgroup, not the unit's.
        usual = "etcd.service" if found["usual-unit"].strip() == "active" else ""
        folder = PurePosixPath(found[f"folder {pid}"].strip() or "/")
        data_dir = folder / (settings.get("data-dir") or f"{settings.get('name', 'default')}.etcd")
        setup = MemberSetup(
            str(data_dir),
            unit=unit[1] if unit and "etcd" in unit[1] else usual,
            wal_dir=settings.get("wal-dir", ""),
            files=_files(settings),
        )
        yield settings, setup
    for path, text in sections.of_kind(found, "manifest").items():
        if (pod := StaticPod.parse(text)).program == "etcd":
            variables = "\n".join(f"{name}={value}" for name, value in pod.environment.items())
            settings = from_environment(variables) | pod.flags
            setup = MemberSetup(
                pod.on_host(settings.get("data-dir", "")),
                manifest=path.replace(paths.HELD_MANIFESTS, paths.MANIFESTS),
                pod=f"{pod.namespace}/{pod.name}",
                wal_dir=pod.on_host(settings.get("wal-dir", "")),
                files=[file for file in map(pod.on_host, _files(settings)) if file],
            )
            yield settings, setup


def portable(settings: Settings) -> Settings:
    """Return the settings that a team has chosen, such as the quota, which suit a member in any form."""
    return {
        name: value
        for name, value in settings.items()
        if not OF_ONE_MEMBER.fullmatch(name) and KUBEADM_DEFAULTS.get(name) != value
    }


def from_environment(text: str) -> Settings:
    return {
        name.lower().replace("_", "-"): value for name, value in re.findall(r"(?m)^ETCD_(\w+)=(.*)$", text)
    }


def _from_config_file(text: str) -> Settings:
    with suppress(yaml.YAMLError, AttributeError, TypeError):
        written = yaml.safe_load(text)
        flat = written | (written.get("client-transport-security") or {})
        flat |= {
            f"peer-{key}": value for key, value in (written.get("peer-transport-security") or {}).items()
        }
        return {key: _as_flag(value) for key, value in flat.items() if not isinstance(value, dict | None)}
    return {}


def _as_flag(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(_as_flag, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def as_environment(settings: Settings) -> str:
    return "".join(
        sorted(f"ETCD_{name.upper().replace('-', '_')}={value}\n" for name, value in settings.items())
    )


def _files(settings: Settings) -> list[str]:
    return sorted({settings[name] for name in TLS_SETTINGS if settings.get(name)})
