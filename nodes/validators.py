"""What names, labels and arguments may hold. Models and workflow parameters share these rules."""

import ipaddress
import re
from datetime import UTC, datetime

from cronsim import CronSim, CronSimError
from django.core.exceptions import ValidationError

DNS_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
DNS_NAME = rf"{DNS_LABEL}(\.{DNS_LABEL})*"
LABEL_WORD = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
# Arguments end up in files that systemd splits at spaces and expands, with no way to escape.
ARGUMENT_VALUE = r"[A-Za-z0-9_.,:=/@+<>*%\[\]-]{0,1024}"
TAINT_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
MAX_ENTRIES = 100
MAX_LABELS = 1000  # Node Feature Discovery alone gives a Node more than a hundred

EDGE_LABEL = "openyurt.io/is-edge-worker"
POOL_LABEL = "apps.openyurt.io/nodepool"
LEGACY_POOL_LABEL = "apps.openyurt.io/desired-nodepool"
OPENYURT_LABELS = (EDGE_LABEL, POOL_LABEL, LEGACY_POOL_LABEL)
HUB_POD_LABEL = "nodeyard/yurthub"  # names the DaemonSet that gives a node its hub

RESERVED_KUBELET_ARGUMENTS = {
    "bootstrap-kubeconfig": "kubeadm",
    "config": "kubeadm",
    "kubeconfig": "kubeadm",
    "cloud-provider": "the cluster's cloud_provider",
    "hostname-override": "the node's kubernetes_name",
    "node-ip": "the node's node_ip",
    "node-labels": "the node's labels",
    "provider-id": "the node's provider_id",
    "register-with-taints": "the node's taints",
}
RESERVED_HUB_ARGUMENTS = dict.fromkeys(
    (
        *("bind-address", "bind-proxy-address", "proxy-port", "proxy-secure-port", "serve-port"),
        "server-addr",
        *("bootstrap-file", "bootstrap-mode", "join-token", "disk-cache-path", "root-dir"),
        *("node-name", "nodepool-name", "working-mode"),
    ),
    "Nodeyard",
)


def _require(pattern: str, value: object, what: str, rule: str, longest: int = 1024) -> None:
    if not (
        isinstance(value, str) and len(value) <= longest and value.isascii() and re.fullmatch(pattern, value)
    ):
        raise ValidationError(f"{value!r:.80} is not {what}: {rule}.")


def validate_name(value: str) -> None:
    rule = "use letters, digits, dots, hyphens and underscores, and start with a letter or digit"
    _require(r"[A-Za-z0-9][A-Za-z0-9._-]*", value, "a name", rule)


def validate_kubernetes_name(value: str) -> None:
    rule = "use lower-case letters, digits, hyphens and dots, with a letter or digit at each end"
    _require(DNS_NAME, value, "a Kubernetes name", rule, longest=253)


def validate_pool(value: str) -> None:
    rule = "use up to 63 lower-case letters, digits, hyphens and dots"
    _require(DNS_NAME, value, "a pool's name", rule, longest=63)


def validate_username(value: str) -> None:
    _require(r"[A-Za-z0-9_][A-Za-z0-9_.@\\$-]*", value, "a user name", "give the account on the host")


def is_ip(value: str) -> bool:
    try:
        ipaddress.ip_address(value)
    except ValueError:
        return False
    return "%" not in value


def validate_ip(value: str) -> None:
    """One address, or one of each family with a comma between them."""
    parts = value.split(",")
    if not all(map(is_ip, parts)) or len({":" in part for part in parts}) < len(parts):
        raise ValidationError(f"{value!r:.80} is not an IP address: write it as 192.0.2.7 or 2001:db8::7.")


def validate_address(value: str) -> None:
    if not is_ip(value):
        rule = "give an IP address or a host name, without a user, a scheme or a port"
        _require(rf"(?i)(?![0-9.]+$){DNS_NAME}\.?", value, "an address", rule, longest=253)


def validate_version(value: str) -> None:
    _require(r"v\d+\.\d+\.\d+(-[a-z0-9.]+)?", with_v(value), "a version", "write it as v1.7.0", longest=32)


def with_v(version: str) -> str:
    """A version may be written as 1.33.4, and is stored as v1.33.4."""
    return f"v{version}" if re.match(r"\d+\.\d+\.\d", version) else version


def validate_ports(addresses: str) -> None:
    """The port of each host:port or URL in a list with commas. A bare IPv6 address or range has none."""
    for address in addresses.split(","):
        found = re.match(r"(?:\w+://)?(?:\[[^]]*\]|[^:/\[]*):([0-9]+)(?:/|$)", address)
        if found and not (len(found[1]) <= 5 and 1 <= int(found[1]) <= 65535):
            raise ValidationError(f"{found[1]:.20} is not a port: give a number from 1 to 65535.")


def default_kubernetes_name(name: str) -> str:
    return name.lower().replace("_", "-").strip(".-")


def validate_schedule(value: str) -> None:
    rule = "give cron's five fields, such as `30 2 * * *`"
    _require(r"[A-Za-z0-9*/,#-]+( +[A-Za-z0-9*/,#-]+){4}", value, "a schedule", rule)
    try:
        next(CronSim(value, datetime.now(UTC)))
    except (CronSimError, StopIteration, ValueError) as error:
        raise ValidationError(
            f"{value!r} is not a schedule ({str(error) or 'it never comes'}): {rule}."
        ) from None


def validate_drain_policies(policies: object) -> None:
    for pool, policy in _entries(policies, '{"shops": "skip"}').items():
        validate_pool(str(pool))
        _require("evict|skip|force", policy, "a policy", "use evict, skip or force")


def validate_argument_value(value: object) -> None:
    rule = "use text without spaces, quotes, backslashes or $"
    _require(ARGUMENT_VALUE, value, "an argument's value", rule)


def _validate_label(key: object, value: object) -> None:
    rule = "use up to 63 letters, digits, dots, hyphens and underscores"
    domain = rf"(?=[^/]{{1,253}}/){DNS_NAME}/"
    _require(f"({domain})?{LABEL_WORD}", key, "a key", f"{rule}, after an optional domain/")
    _require(f"({LABEL_WORD})?", value, f"a value for {key}", rule)


def _entries(value: object, example: str, most: int = MAX_ENTRIES) -> dict[object, object]:
    if not isinstance(value, dict) or len(value) > most:
        raise ValidationError(f"Give an object of up to {most} entries, such as {example}.")
    return value


def validate_labels(labels: object) -> None:
    for key, value in _entries(labels, '{"rack": "a1"}', MAX_LABELS).items():
        _validate_label(key, value)
        if key in (*OPENYURT_LABELS, HUB_POD_LABEL):
            raise ValidationError(f"The label {key} follows the node's mode and pool: set those instead.")


def parse_taint(text: str) -> dict[str, str]:
    """From kubectl's spelling, `key=value:Effect`, to the API's."""
    pair, _, effect = text.rpartition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "effect": effect} | ({"value": value} if value else {})


def format_taint(taint: dict[str, str]) -> str:
    return taint["key"] + (f"={taint['value']}" if taint.get("value") else "") + f":{taint['effect']}"


def validate_taints(taints: object) -> None:
    if not isinstance(taints, list) or len(taints) > MAX_ENTRIES:
        raise ValidationError(f'Give a list of up to {MAX_ENTRIES} taints, such as ["gpu=true:NoSchedule"].')
    seen = set()
    for text in taints:
        rule = f"write key=value:Effect or key:Effect, with one of {', '.join(TAINT_EFFECTS)}"
        _require(f".+:({'|'.join(TAINT_EFFECTS)})", text, "a taint", rule)
        taint = parse_taint(text)
        _validate_label(taint["key"], taint.get("value", ""))
        if (taint["key"], taint["effect"]) in seen:
            raise ValidationError(f"The taint {text} repeats a key and effect: keep one of them.")
        seen.add((taint["key"], taint["effect"]))


def validate_arguments(arguments: object, reserved: dict[str, str]) -> None:
    for name, value in _entries(arguments, '{"v": "2"}').items():
        _require(r"[a-z][a-z0-9-]*", name, "an argument's name", "write it without the leading dashes", 100)
        validate_argument_value(value)
        if name in reserved:
            raise ValidationError(f"The argument {name} is set by {reserved[str(name)]}: leave it out here.")


def validate_kubelet_arguments(arguments: object) -> None:
    validate_arguments(arguments, RESERVED_KUBELET_ARGUMENTS)


def validate_hub_arguments(arguments: object) -> None:
    validate_arguments(arguments, RESERVED_HUB_ARGUMENTS)


def validate_autonomy(value: str) -> None:
    rule = "write off, forever, or a time such as 90m or 1h30m"
    _require(r"off|forever|(?=.*[1-9])(\d{1,6}h)?(\d{1,6}m)?(\d{1,6}s)?", value, "an autonomy", rule)


def validate_namespace(value: str) -> None:
    _require(DNS_LABEL, value, "a namespace", "use up to 63 lower-case letters, digits and hyphens")


def validate_public_url(value: str) -> None:
    """For one that is written into a template, where anyone may read it and nothing can be escaped."""
    rule = "write it as http://192.0.2.1:7080/path, without a login, a query, spaces or quotes"
    host = r"([A-Za-z0-9.-]+|\[[A-Fa-f0-9:.]+\])"
    _require(rf"https?://{host}(:[0-9]+)?(/[A-Za-z0-9._~%+=,:/-]*)?", value, "a plain URL", rule, 500)
    validate_ports(value.partition(",")[0])


def validate_disks(disks: object) -> None:
    if not isinstance(disks, list) or len(disks) > MAX_ENTRIES:
        raise ValidationError(f'Give a list of up to {MAX_ENTRIES} disks, such as ["/dev/sda"].')
    for disk in disks:
        _require(r"/dev(/[\w][\w.:+-]*)+", disk, "a disk", "write it as /dev/sda", 255)


def validate_networks(networks: object) -> None:
    if not isinstance(networks, list) or len(networks) > MAX_ENTRIES:
        raise ValidationError(f'Give a list of up to {MAX_ENTRIES} networks, such as ["192.0.2.0/24"].')
    for network in networks:
        try:
            ipaddress.ip_network(network if isinstance(network, str) else "")
        except ValueError:
            rule = "write it as 192.0.2.0/24, with no host bits set"
            raise ValidationError(f"{network!r:.80} is not a network: {rule}.") from None
