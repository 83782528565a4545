"""Merging k3s's settings in the order that k3s does: environment, config.yaml, drop-ins, command line."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from provisioning.remote import paths

SHORT_FLAGS = {"-d": "--data-dir", "-s": "--server", "-t": "--token", "-c": "--config"}
VARIABLES = {"K3S_URL": "server", "K3S_DATA_DIR": "data-dir", "K3S_CONFIG_FILE": "config"}

Settings = dict[str, list[str]]  # every value as a list, since flags may be repeated


def merge(files: Mapping[str, str], command: Sequence[str]) -> Settings:
    settings = _of_environment(files)
    for path in config_files(files):
        for key, value in document(files[path]).items():
            name, values = str(key).removesuffix("+"), value if isinstance(value, list) else [value]
            before = settings.get(name, []) if str(key).endswith("+") else []
            settings[name] = [*before, *(str(one) for one in values if not isinstance(one, dict | list))]
    return settings | _of_command(command)


def last(settings: Settings, name: str) -> str:
    return (settings.get(name) or [""])[-1]


def config_files(files: Mapping[str, str]) -> list[str]:
    drop_ins = sorted(
        path
        for path in files
        if path.startswith(f"{paths.K3S_DROP_INS}/") and re.search(r"(?i)\.ya?ml$", path)
    )
    return [path for path in (paths.K3S_CONFIG, *drop_ins) if path in files]


def is_readable(text: str) -> bool:
    try:
        return isinstance(yaml.safe_load(text), dict | None)
    except (yaml.YAMLError, ValueError, RecursionError):
        return False


def document(text: str) -> dict[Any, Any]:
    return (yaml.safe_load(text) or {}) if is_readable(text) else {}


def _of_environment(files: Mapping[str, str]) -> Settings:
    text = "\n".join(files.get(path, "") for path in reversed(paths.K3S_AGENT_ENVIRONMENT))
    found = re.findall(r"""(?m)^(K3S_\w+)=["']?([^"'\n]*)""", text)
    return {VARIABLES[name]: [value] for name, value in found if name in VARIABLES}


def _of_command(command: Sequence[str]) -> Settings:
    settings: Settings = {}
    for word, following in zip(command, [*command[1:], "-"], strict=False):
        flag, equals, value = word.partition("=")
        if (flag := SHORT_FLAGS.get(flag, flag)).startswith("--"):
            given = value if equals or following.startswith("--") else following
            settings.setdefault(flag[2:], []).append(given)
    return settings
