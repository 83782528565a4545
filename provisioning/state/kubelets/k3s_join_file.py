"""The drop-in that Nodeyard writes for a k3s agent, and the kubelet flags that its settings stand for."""

import json
from collections.abc import Mapping
from typing import Any

from provisioning.state.kubelets import k3s_settings

# Keys that end in `+` append to the lists in the host's other files.
ARGUMENTS = "kubelet-arg+"
LISTS = {"node-labels": "node-label+", "register-with-taints": "node-taint+"}


def as_text(settings: Mapping[str, Any]) -> str:
    lines = (f"{key}: {json.dumps(value)}\n" for key, value in settings.items() if value)
    return "# Written by Nodeyard.\n" + "".join(lines)


def read(text: str) -> dict[str, str]:
    settings = k3s_settings.document(text)
    named = {flag: ",".join(settings.get(key, ())) for flag, key in LISTS.items()}
    named["node-ip"] = settings.get("node-ip", "")
    arguments = (str(one).partition("=") for one in settings.get(ARGUMENTS, ()))
    return {name: value for name, value in named.items() if value} | {
        name: value for name, _, value in arguments
    }


def edited(text: str, changes: Mapping[str, str | None]) -> str:
    flags = {name: value for name, value in {**read(text), **changes}.items() if value is not None}
    settings = k3s_settings.document(text) | {"node-ip": flags.pop("node-ip", "")}
    settings |= {key: [*filter(None, flags.pop(flag, "").split(","))] for flag, key in LISTS.items()}
    return as_text(settings | {ARGUMENTS: [f"{name}={value}" for name, value in sorted(flags.items())]})
