"""Reading the value for a kubelet flag from a KubeletConfiguration file, and comparing such values."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from provisioning.remote.documents import load_yaml

# Every other flag has a field of the same name, apart from hyphens and capitals.
FIELDS = {
    "anonymous-auth": "authentication.anonymous.enabled",
    "authentication-token-webhook": "authentication.webhook.enabled",
    "authentication-token-webhook-cache-ttl": "authentication.webhook.cacheTTL",
    "authorization-mode": "authorization.mode",
    "authorization-webhook-cache-authorized-ttl": "authorization.webhook.cacheAuthorizedTTL",
    "authorization-webhook-cache-unauthorized-ttl": "authorization.webhook.cacheUnauthorizedTTL",
    "client-ca-file": "authentication.x509.clientCAFile",
    "event-qps": "eventRecordQPS",
    "image-gc-high-threshold": "imageGCHighThresholdPercent",
    "image-gc-low-threshold": "imageGCLowThresholdPercent",
    "log-flush-frequency": "logging.flushFrequency",
    "logging-format": "logging.format",
    "manifest-url": "staticPodURL",
    "minimum-image-ttl-duration": "imageMinimumGCAge",
    "pod-manifest-path": "staticPodPath",
    "pod-max-pids": "podPidsLimit",
    "registry-qps": "registryPullQPS",
    "reserved-cpus": "reservedSystemCPUs",
    "rotate-server-certificates": "serverTLSBootstrap",
    "v": "logging.verbosity",
}
SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
DURATION_PART = r"(\d+(?:\.\d+)?)(h|ms|m|s)"


def parse(text: str) -> Any:
    try:
        return load_yaml(text)
    except (yaml.YAMLError, ValueError, RecursionError):
        return None


def value_of(flag: str, document: Any) -> str | None:
    """Return the file's value for a flag, in the flag's syntax, or None if the file does not set it."""
    for field in FIELDS.get(flag, flag.replace("-", "")).lower().split("."):
        entries = document.items() if isinstance(document, dict) else ()
        document = next((value for key, value in entries if str(key).lower() == field), None)
    if isinstance(document, dict):
        sign = "<" if flag in ("eviction-hard", "eviction-soft") else "="
        return ",".join(f"{key}{sign}{_text(value)}" for key, value in document.items())
    if isinstance(document, list):
        return ",".join(map(_text, document))
    return None if document is None else _text(document)


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def satisfies(flag: str, found: str, desired: str) -> bool:
    found_parts, desired_parts = ({_normalized(part) for part in one.split(",")} for one in (found, desired))
    if flag == "feature-gates":  # other gates may be set too
        return desired_parts <= found_parts
    return found_parts == desired_parts or (not found and desired_parts == {"true"})  # a flag with no value


def not_in_effect(desired: Mapping[str, Any], running: Mapping[str, Any], within: str = "") -> Iterator[str]:
    """Describe each desired field that a kubelet's /configz contradicts. It omits fields with zero values."""
    for name, value in desired.items():
        found = running.get(name)
        if isinstance(value, dict) and isinstance(found, dict):
            yield from not_in_effect(value, found, f"{within}{name}.")
        elif found is None and value and _comparable(value) != 0:
            yield f"It does not know the field {within}{name}."
        elif found is not None and _comparable(found) != _comparable(value):
            yield f"It runs with {within}{name} set to {_text(found)} instead of {_text(value)}."


def _comparable(value: Any) -> object:
    if isinstance(value, list):
        return [_comparable(one) for one in value]
    if isinstance(value, dict):
        return {key: _comparable(one) for key, one in value.items() if one}
    return _normalized(value) if isinstance(value, str) else value


def _normalized(part: str) -> object:
    if re.fullmatch(f"(?:{DURATION_PART})+", part):
        return sum(float(number) * SECONDS[unit] for number, unit in re.findall(DURATION_PART, part))
    return re.sub(r"(?i)(?:^|(?<==))(?:true|false)$", lambda switch: switch[0].lower(), part)
