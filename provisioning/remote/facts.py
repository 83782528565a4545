"""A host's current state, read by one script and parsed by pure functions."""

import ipaddress
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

from provisioning.remote import declared_facts, paths, sections
from provisioning.remote.declared_facts import HostFiles, HostPrograms
from provisioning.remote.shell import Script

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

BOOT_ID = "/proc/sys/kernel/random/boot_id"
declared_facts.declare(
    files=[
        *(
            "/etc/os-release",
            "/etc/machine-id",
            BOOT_ID,
            "/proc/meminfo",
            "/proc/swaps",
            "/proc/net/if_inet6",
        ),
        *("/proc/self/mountinfo", paths.ROUTES),
    ],
    units=["kubelet"],
)
SCRIPT = Path(__file__).parent / "sh/facts.sh"
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
VERSION = re.compile(r"v\d+\.\d+\.\d+(\+k3s\d+)?")


@dataclass(frozen=True)
class Unit:
    exists: bool = False
    is_masked: bool = False
    active: bool = False
    stopped: bool = True  # a unit that keeps crashing is neither active nor stopped
    failed: bool = False
    is_restarting: bool = False  # it has exited, and systemd will start it again
    enabled: bool = False
    started_at: int = 0  # in whole seconds, by the host's clock
    restarts: int = 0
    main_pid: int = 0
    environment_files: tuple[str, ...] = ()
    environment: tuple[str, ...] = field(default=(), repr=False)  # NAME=VALUE, from the unit's own files
    command: tuple[str, ...] = field(default=(), repr=False)  # its $VARIABLES are not expanded


@dataclass(frozen=True)
class HubProcess:
    pid: int
    is_service: bool
    arguments: str = field(repr=False)
    mark: str = ""  # identifies the pod's spec, if Nodeyard created the pod


@dataclass(frozen=True)
class Mount:
    point: str
    root: str  # the directory within the source file system that is mounted
    filesystem: str
    source: str


@dataclass(frozen=True)
class Facts:
    hostname: str
    kernel: str
    architecture: str
    cpus: int
    clock_offset: float
    files: dict[str, str] = field(repr=False)
    changed_at: dict[str, float]  # the modification time of every declared path that exists
    programs: dict[str, str]
    versions: dict[str, str]
    units: dict[str, Unit]
    kubelet_flags: dict[str, str]  # the flags of the running process
    addresses: list[str]
    listening: set[int]
    mounts: list[Mount]
    hubs: list[HubProcess] = field(default_factory=list)
    versions_by_stamp: dict[str, str] = field(default_factory=dict)  # a stamp identifies a program's file

    def has(self, path: str) -> bool:
        if path not in self.changed_at:
            declared_facts.require_path(path)
        return path in self.changed_at

    def owns(self, address: str) -> bool:
        try:
            return str(ipaddress.ip_address(address)) in self.addresses
        except ValueError:
            return False

    @property
    def kubelet_version(self) -> str:
        standalone, of_k3s = self.versions.get("kubelet", ""), self.versions.get("k3s", "")
        return standalone if standalone and self.units["kubelet"].active else of_k3s or standalone

    @property
    def boot_id(self) -> str:
        return self.files.get(BOOT_ID, "").strip()

    @property
    def machine_id(self) -> str:
        return self.files.get("/etc/machine-id", "").strip()

    @property
    def swap_is_on(self) -> bool:
        return len(self.files.get("/proc/swaps", "").splitlines()) > 1

    @property
    def memory_mib(self) -> int | None:
        memory = re.search(r"MemTotal:\s*(\d+)", self.files.get("/proc/meminfo", ""))
        return int(memory[1]) // 1024 if memory else None

    def interface_towards(self, address: str) -> str:
        """Return the interface whose directly connected network contains the address, or ""."""
        networks = parse_networks(self.files.get(paths.ROUTES, ""), self.files.get("/proc/net/if_inet6", ""))
        ip = ipaddress.ip_address(address)
        return next((name for network, name in networks if ip in network and network.num_addresses > 1), "")

    def summary(self) -> dict[str, object]:
        """Return the facts that the inventory stores. They include no file contents."""
        system = re.search(r'^PRETTY_NAME="?([^"\n]*)', self.files.get("/etc/os-release", ""), re.MULTILINE)
        return {
            "hostname": printable(self.hostname),
            "os": printable(system[1]) if system else "",
            "kernel": printable(self.kernel),
            "architecture": printable(self.architecture),
            "cpus": self.cpus,
            "memory_mib": self.memory_mib,
            "machine_id": printable(self.machine_id),
            "boot_id": self.boot_id,
            "addresses": self.addresses[:20],
            "kubeadm": self.versions.get("kubeadm", ""),
            "kubelet": self.kubelet_version,
            "active_units": sorted(name for name, unit in self.units.items() if unit.active),
        }


def printable(text: str) -> str:
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")


def script(versions_by_stamp: Mapping[str, str]) -> Script:
    """Return the script that reads the facts. Pass the same `versions_by_stamp` to `parse`."""
    return Script.load(
        SCRIPT,
        mark=sections.MARK,
        known_stamps=" ".join(versions_by_stamp),
        files=" ".join(declared_facts.FILES),
        certificates=" ".join(declared_facts.CERTIFICATES),
        paths=" ".join(declared_facts.PATHS),
        programs=" ".join(declared_facts.PROGRAMS),
        units=" ".join(map(_full_name, declared_facts.UNITS)),
        k3s_data=paths.K3S_DATA,
        k3s_settings=" ".join((paths.K3S_CONFIG, f"{paths.K3S_DROP_INS}/*", *paths.K3S_AGENT_ENVIRONMENT)),
    )


def parse(output: bytes, versions_by_stamp: Mapping[str, str]) -> Facts:
    found = sections.split(output)
    hostname, kernel, machine, now, cpus = found["system"].split()
    files = HostFiles(_parse_files(found) | sections.of_kind(found, "file"))
    stamps = {name: text.strip() for name, text in sections.of_kind(found, "stamp").items()}
    reported = {name: versions_by_stamp.get(stamp, "") for name, stamp in stamps.items()}
    reported |= sections.of_kind(found, "version")
    versions = {name: match[0] for name, text in reported.items() if (match := VERSION.search(text))}
    return Facts(
        hostname=hostname,
        kernel=kernel,
        architecture=ARCHITECTURES.get(machine, machine),
        cpus=int(cpus),
        clock_offset=int(now) - time.time(),
        files=files,
        changed_at={path: float(when) for when, path in re.findall(r"(?m)^([\d.]+) (.+)$", found["changed"])},
        programs=HostPrograms({PurePosixPath(path).name: path for path in found["programs"].split()}),
        versions=versions,
        versions_by_stamp={stamps[name]: version for name, version in versions.items() if stamps.get(name)},
        units=_parse_units(found["units"]),
        kubelet_flags=parse_flags(found["kubelet"].splitlines()),
        addresses=parse_addresses(found["addresses"], files.get("/proc/net/if_inet6", "")),
        listening={int(port, 16) for port in re.findall(r":(\w{4}) \w+:0000 0A ", found["sockets"])},
        mounts=parse_mounts(files.get("/proc/self/mountinfo", ""), found.get("kubelet-folder", "").strip()),
        hubs=[parse_hub(pid, text) for pid, text in sections.of_kind(found, "hub").items()],
    )


def _parse_files(found: Mapping[str, str]) -> dict[str, str]:
    names, contents = found["files"].split("\0"), found["contents"].split(f"next={sections.MARK}\0")
    return dict(zip(names[:-1], contents[1:], strict=True))


def _full_name(unit: str) -> str:
    return unit if "." in unit else f"{unit}.service"


def _parse_units(shown: str) -> dict[str, Unit]:
    """Return every declared unit. systemd shows a unit once, with all of its names."""
    by_name = {
        name: text
        for text in shown.split("\n\n")
        for names in re.findall(r"(?m)^Names=(.*)$", text)
        for name in names.split()
    }
    return {unit: parse_unit(by_name.get(_full_name(unit), "")) for unit in declared_facts.UNITS}


def parse_hub(pid: str, text: str) -> HubProcess:
    arguments, _, rest = text.partition("\n")
    mark = re.search(r"(?m)^NODEYARD_HUB=(.*)", rest)
    return HubProcess(int(pid), "/yurthub.service" in rest, arguments, mark[1] if mark else "")


def parse_unit(text: str) -> Unit:
    shown = dict(re.findall(r"(?m)^(\w+)=(.*)$", text))
    started = re.search(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", shown.get("ExecMainStartTimestamp", ""))
    command = re.search(r"argv\[\]=(.*?) ; ignore_errors=", shown.get("ExecStart", ""))
    return Unit(
        exists=shown.get("LoadState", "not-found") != "not-found",
        is_masked=shown.get("LoadState") == "masked",
        active=shown.get("ActiveState") == "active",
        stopped=shown.get("ActiveState", "inactive") in ("inactive", "failed"),
        failed=shown.get("ActiveState") == "failed",
        is_restarting=shown.get("SubState", "").startswith("auto-restart"),
        # `static` and `enabled-runtime` do not survive a boot
        enabled=shown.get("UnitFileState") == "enabled",
        started_at=int(datetime.fromisoformat(started[0]).replace(tzinfo=UTC).timestamp()) if started else 0,
        restarts=int(shown.get("NRestarts") or 0),
        main_pid=int(shown.get("MainPID") or 0),
        environment_files=tuple(re.findall(r"(?m)^EnvironmentFiles=(\S+)", text)),
        environment=tuple(words_of(shown.get("Environment", ""))),
        command=tuple(command[1].split()) if command else (),
    )


def words_of(text: str) -> list[str]:
    """Split text at whitespace outside quotes, as systemd does. An unclosed quote lasts to the end."""
    pieces = r"""["]((?:[^"\\]|\\.)*)"?|'([^']*)'?|((?:[^\s"'\\]|\\.)+)"""
    return [
        "".join(
            single + re.sub(r"\\(.)", r"\1", double + bare)
            for double, single, bare in re.findall(pieces, word[0])
        )
        for word in re.finditer(f"(?:{pieces})+", text)
    ]


def parse_flags(words: list[str]) -> dict[str, str]:
    """Parse `--name=value` and `--name value`. If a flag is repeated, the last wins, as in the kubelet."""
    flags = {}
    for word, following in zip(words, [*words[1:], "-"], strict=False):
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            flags[name] = value if equals or following.startswith("-") else following
    return flags


def parse_addresses(fib_trie: str, if_inet6: str) -> list[str]:
    found = [ipaddress.ip_address(text) for text in re.findall(r"-- (\S+)\n\s+/32 host LOCAL", fib_trie)]
    found += [ipaddress.IPv6Address(int(text, 16)) for text in re.findall(r"(?m)^\w{32}", if_inet6)]
    return list(dict.fromkeys(str(ip) for ip in found if not (ip.is_loopback or ip.is_link_local)))


def parse_networks(routes: str, if_inet6: str) -> list[tuple[Network, str]]:
    """Return the directly connected networks, most specific first, each with its interface."""

    def ipv4(text: str) -> str:
        return str(ipaddress.IPv4Address(bytes.fromhex(text)[::-1]))

    direct = re.findall(r"(?m)^(\S+)\t(\w{8})\t0{8}\t(?:\S+\t){4}(?!0{8})(\w{8})", routes)
    found = [(ipaddress.ip_network(f"{ipv4(net)}/{ipv4(mask)}"), name) for name, net, mask in direct]
    for address, length, name in re.findall(r"(?m)^(\w{32}) \w+ (\w+) \w+ \w+ +(\S+)", if_inet6):
        found.append((ipaddress.IPv6Network((int(address, 16), int(length, 16)), strict=False), name))
    return sorted(found, key=lambda entry: -entry[0].prefixlen)


def parse_mounts(mountinfo: str, real_kubelet_folder: str = "") -> list[Mount]:
    """Parse mountinfo. If /var/lib/kubelet is a symlink, mounts under its target get the usual path."""

    def unescape(text: str) -> str:
        return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), text)

    def usual(point: str) -> str:
        is_inside = real_kubelet_folder and point.startswith(f"{real_kubelet_folder}/")
        return paths.KUBELET_FOLDER + point.removeprefix(real_kubelet_folder) if is_inside else point

    lines = re.findall(r"(?m)^\d+ \d+ \S+ (\S+) (\S+) .*? - (\S+) (\S*)", mountinfo)
    return [
        Mount(usual(unescape(point)), unescape(root), kind, unescape(source))
        for root, point, kind, source in lines
    ]
