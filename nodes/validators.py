"""Validators for names, labels and arguments, shared by models and workflow parameters."""

import ipaddress
import re
from datetime import UTC, datetime

from cronsim import CronSim, CronSimError
from django.core.exceptions import ValidationError

from nodes.disks import DEVICE, DiskSelector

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
HUB_POD_LABEL = "nodeyard/yurthub"  # names the DaemonSet that runs YurtHub on the node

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
    _require(r"[A-Za-z0-9][A-Za-z0-9._-]*", value, "a valid name", rule)


def validate_kubernetes_name(value: str) -> None:
    rule = "use lower-case letters, digits, hyphens and dots, with a letter or digit at each end"
    _require(DNS_NAME, value, "a valid Kubernetes name", rule, longest=253)


def validate_pool(value: str) -> None:
    rule = "use up to 63 lower-case letters, digits, hyphens and dots"
    _require(DNS_NAME, value, "a valid NodePool name", rule, longest=63)


def validate_username(value: str) -> None:
    _require(
        r"[A-Za-z0-9_][A-Za-z0-9_.@\\$-]*",
        value,
        "a valid user name",
        "use the name of the SSH account on the host",
    )


def is_ip(value: str) -> bool:
    try:
        ipaddress.ip_address(value)
    except ValueError:
        return False
    return "%" not in value


def validate_ip(value: str) -> None:
    """Accept one IP address, or an IPv4 and an IPv6 address separated by a comma."""
    parts = value.split(",")
    if not all(map(is_ip, parts)) or len({":" in part for part in parts}) < len(parts):
        raise ValidationError(f"{value!r:.80} is not an IP address: write it as 192.0.2.7 or 2001:db8::7.")


def validate_address(value: str) -> None:
    if not is_ip(value):
        rule = "use an IP address or a host name, without a user, a scheme or a port"
        _require(rf"(?i)(?![0-9.]+$){DNS_NAME}\.?", value, "a valid address", rule, longest=253)


def validate_version(value: str) -> None:
    _require(
        r"v\d+\.\d+\.\d+(-[a-z0-9.]+)?", with_v(value), "a valid version", "write it as v1.7.0", longest=32
    )


def with_v(version: str) -> str:
    """Add the leading v to a version such as 1.33.4, since versions are stored as v1.33.4."""
    return f"v{version}" if re.match(r"\d+\.\d+\.\d", version) else version


def validate_ports(addresses: str) -> None:
    """Check the port of each host:port or URL in a comma-separated list. Bare IPv6 addresses are skipped."""
    for address in addresses.split(","):
        found = re.match(r"(?:\w+://)?(?:\[[^]]*\]|[^:/\[]*):([0-9]+)(?:/|$)", address)
        if found and not (len(found[1]) <= 5 and 1 <= int(found[1]) <= 65535):
            raise ValidationError(f"{found[1]:.20} is not a valid port: use a number from 1 to 65535.")


def default_kubernetes_name(name: str) -> str:
    return name.lower().replace("_", "-").strip(".-")


def validate_schedule(value: str) -> None:
    rule = "use the five cron fields, such as `30 2 * * *`"
    _require(r"[A-Za-z0-9*/,#-]+( +[A-Za-z0-9*/,#-]+){4}", value, "a valid schedule", rule)
    try:
        next(CronSim(value, datetime.now(UTC)))
    except (CronSimError, StopIteration, ValueError) as error:
        raise ValidationError(
            f"{value!r} is not a valid schedule ({str(error) or 'no date matches it'}): {rule}."
        ) from None


def validate_drain_policies(policies: object) -> None:
    for pool, policy in _entries(policies, '{"shops": "skip"}').items():
        validate_pool(str(pool))
        _require("evict|skip|force", policy, "a drain policy", "use evict, skip or force")


def validate_argument_value(value: object) -> None:
    rule = "use text without spaces, quotes, backslashes or $"
    _require(ARGUMENT_VALUE, value, "a valid argument value", rule)


def _validate_label(key: object, value: object) -> None:
    rule = "use up to 63 letters, digits, dots, hyphens and underscores"
    domain = rf"(?=[^/]{{1,253}}/){DNS_NAME}/"
    _require(
        f"({domain})?{LABEL_WORD}",
        key,
        "a valid label or taint key",
        f"{rule}, with an optional prefix such as example.com/",
    )
    _require(f"({LABEL_WORD})?", value, f"a valid value for {key}", rule)


def _entries(value: object, example: str, most: int = MAX_ENTRIES) -> dict[object, object]:
    if not isinstance(value, dict) or len(value) > most:
        raise ValidationError(f"Provide an object of up to {most} entries, such as {example}.")
    return value


def validate_labels(labels: object) -> None:
    for key, value in _entries(labels, '{"rack": "a1"}', MAX_LABELS).items():
        _validate_label(key, value)
        if key in (*OPENYURT_LABELS, HUB_POD_LABEL):
            raise ValidationError(
                f"Nodeyard sets the label {key} from the node's OpenYurt settings. "
                "Set the node's `mode` and `pool` instead."
            )


def parse_taint(text: str) -> dict[str, str]:
    """Convert a taint from kubectl syntax, `key=value:Effect`, to a Kubernetes API object."""
    pair, _, effect = text.rpartition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "effect": effect} | ({"value": value} if value else {})


def format_taint(taint: dict[str, str]) -> str:
    return taint["key"] + (f"={taint['value']}" if taint.get("value") else "") + f":{taint['effect']}"


def validate_taints(taints: object) -> None:
    if not isinstance(taints, list) or len(taints) > MAX_ENTRIES:
        raise ValidationError(
            f'Provide a list of up to {MAX_ENTRIES} taints, such as ["gpu=true:NoSchedule"].'
        )
    seen = set()
    for text in taints:
        rule = f"write key=value:Effect or key:Effect, where Effect is one of {', '.join(TAINT_EFFECTS)}"
        _require(f".+:({'|'.join(TAINT_EFFECTS)})", text, "a valid taint", rule)
        taint = parse_taint(text)
        _validate_label(taint["key"], taint.get("value", ""))
        if (taint["key"], taint["effect"]) in seen:
            raise ValidationError(
                f"The taint {text} has the same key and effect as another taint. Remove one of them."
            )
        seen.add((taint["key"], taint["effect"]))


def validate_arguments(arguments: object, reserved: dict[str, str]) -> None:
    for name, value in _entries(arguments, '{"v": "2"}').items():
        _require(
            r"[a-z][a-z0-9-]*",
            name,
            "a valid argument name",
            "write it in lower case, without the leading dashes",
            100,
        )
        validate_argument_value(value)
        if name in reserved:
            raise ValidationError(
                f"The argument {name} is set by {reserved[str(name)]}. Remove it from these arguments."
            )


def validate_kubelet_arguments(arguments: object) -> None:
    validate_arguments(arguments, RESERVED_KUBELET_ARGUMENTS)


def validate_hub_arguments(arguments: object) -> None:
    validate_arguments(arguments, RESERVED_HUB_ARGUMENTS)


def validate_autonomy(value: str) -> None:
    rule = "use off, forever, or a duration such as 90m or 1h30m"
    _require(
        r"off|forever|(?=.*[1-9])(\d{1,6}h)?(\d{1,6}m)?(\d{1,6}s)?", value, "a valid autonomy setting", rule
    )


def validate_namespace(value: str) -> None:
    _require(DNS_LABEL, value, "a valid namespace", "use up to 63 lower-case letters, digits and hyphens")


def validate_public_url(value: str) -> None:
    """Validate a URL that is written unescaped into a Tinkerbell template, where anyone may read it."""
    rule = "write it as http://192.0.2.1:7080/path, without a user, password, query, spaces or quotes"
    host = r"([A-Za-z0-9.-]+|\[[A-Fa-f0-9:.]+\])"
    _require(rf"https?://{host}(:[0-9]+)?(/[A-Za-z0-9._~%+=,:/-]*)?", value, "an accepted URL", rule, 500)
    validate_ports(value.partition(",")[0])


def validate_disks(disks: object) -> None:
    if not isinstance(disks, list) or len(disks) > MAX_ENTRIES:
        raise ValidationError(f'Provide a list of up to {MAX_ENTRIES} disks, such as ["/dev/sda"].')
    for disk in disks:
        _require(DEVICE, disk, "a disk device", "write it as /dev/sda", 255)


def validate_disk_selector(text: str) -> None:
    try:
        DiskSelector.parse(text)
    except ValueError as error:
        raise ValidationError(str(error)) from None


def plain_checksum(text: str) -> str:
    """Return a checksum as `algorithm:digits`, also from a line of sha256sum. Empty if it is invalid."""
    match = re.fullmatch(r"(?:sha256:|sha512:)?([0-9a-f]{64}|[0-9a-f]{128})(\s.*)?", text.strip().lower())
    return f"sha{len(match[1]) * 4}:{match[1]}" if match else ""


def validate_checksum(text: str) -> None:
    if not plain_checksum(text):
        raise ValidationError(
            f"{text!r:.80} is not a checksum: write the 64 or 128 digits that sha256sum or sha512sum prints."
        )


def validate_image_prefix(text: str) -> None:
    rule = "write it as registry.example:5000/tinkerbell, without https://"
    _require(r"[a-z0-9][a-z0-9.-]*(:[0-9]{1,5})?(/[a-z0-9][a-z0-9._-]*)*", text, "a registry", rule, 200)


def validate_networks(networks: object) -> None:
    if not isinstance(networks, list) or len(networks) > MAX_ENTRIES:
        raise ValidationError(f'Provide a list of up to {MAX_ENTRIES} networks, such as ["192.0.2.0/24"].')
    for network in networks:
        try:
            ipaddress.ip_network(network if isinstance(network, str) else "")
        except ValueError:
            rule = "write it as 192.0.2.0/24, with no host bits set"
            raise ValidationError(f"{network!r:.80} is not a valid network: {rule}.") from None
