"""Reading a kubelet that another installer set up, and working out the files that keep its settings."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from django.core.exceptions import ValidationError

from nodes import component_settings, validators
from nodes.desired import edited, merged
from nodes.models import Cluster, Node
from provisioning.errors import Failure
from provisioning.remote import paths, pki
from provisioning.remote.facts import parse_flags
from provisioning.scripts import script, unit_file
from provisioning.state import runtime
from provisioning.state.kubelets import command_line, config_file, desired, kept_settings
from provisioning.state.unit_environment import command_of, environment_of
from provisioning.steps.base import kubeadm_config
from provisioning.steps.base.context import Context
from provisioning.steps.base.files import files_with
from provisioning.steps.host import kubelet_drop_in, kubelet_in_effect
from provisioning.steps.node import running_kubelet
from provisioning.steps.take_over import cluster

ENDPOINT = "container-runtime-endpoint"
# Other workflows look for the kubelet's files in these places.
USUAL_FLAGS = {
    "kubeconfig": paths.KUBELET_KUBECONFIG,
    "root-dir": paths.KUBELET_FOLDER,
    "cert-dir": f"{paths.KUBELET_FOLDER}/pki",
    "pod-manifest-path": paths.MANIFESTS,
    desired.CONFIG_FOLDER_FLAG: paths.KUBELET_CONFIG_FOLDER,
}
WITH_INSTALLER = "Change that with the installer that set up the node, then start a new run."
OWN_ONLY = Cluster()  # has no kubelet settings


@dataclass(frozen=True)
class Takeover:
    running: dict[str, Any] = field(repr=False)  # the kubelet's /configz, which must stay the same
    flags: dict[str, str] = field(repr=False)  # those that the kubelet has afterwards
    files: dict[str, str | None] = field(repr=False)
    desired: dict[str, Any] = field(repr=False)  # the node's fields in the inventory


def read(ctx: Context) -> Takeover:
    running, found, node = running_kubelet.configuration(ctx), _flags(ctx), ctx.node
    text = _configuration_file(ctx)
    shared = cluster.with_usual_paths(ctx, kubeadm_config.of_kubelets(ctx))
    kept = kept_settings.fields(config_file.parse(text), shared, running)

    # What the inventory already has stays desired, even if the kubelet has never had it.
    extra = {
        name: value for name, value in found.items() if name not in validators.RESERVED_KUBELET_ARGUMENTS
    }
    stated_flags, stated = desired.arguments(ctx.cluster, node), desired.configuration(ctx.cluster, node)
    extra = kept_settings.without(extra, stated_flags | dict.fromkeys((ENDPOINT, desired.CONFIG_FOLDER_FLAG)))
    fields = {
        "kubelet_args": extra | node.kubelet_args,
        "kubelet_config": merged(kept_settings.without(kept, stated), node.kubelet_config),
        "node_ip": node.node_ip or _valid_ip(found.get("node-ip", "")),
    }
    is_pending = any(config_file.not_in_effect(stated, running))
    owner = (OWN_ONLY, Node(kubelet_config=kept)) if is_pending else (ctx.cluster, edited(node, fields))
    drop_in = desired.drop_in(*owner)

    own = {name: value for name, value in found.items() if name not in command_line.OF_THE_UNIT}
    own[ENDPOINT] = runtime.kubelet_endpoint(ctx.facts) or running["containerRuntimeEndpoint"]  # for kubeadm
    own |= {desired.CONFIG_FOLDER_FLAG: paths.KUBELET_CONFIG_FOLDER} if drop_in else {}
    words = " ".join(f"--{name}={value}" for name, value in own.items())
    files = {
        paths.KUBELET_CONFIG: text,
        paths.KUBELET_CONFIG_DROP_IN: drop_in,
        paths.KUBELET_FLAGS: f'{command_line.FROM_KUBEADM}="{words}"\n',
        # This file is last, because the others have no effect without it.
        paths.KUBELET_DROP_IN: unit_file("10-kubeadm.conf", kubelet=ctx.facts.units["kubelet"].command[0]),
    }
    return Takeover(running, command_line.OF_THE_UNIT | own, files, fields)


def _valid_ip(text: str) -> str:
    return (
        text if all(validators.is_ip(one) and one not in ("0.0.0.0", "::") for one in text.split(",")) else ""
    )


def _words(ctx: Context) -> list[str]:
    """Return the arguments that the kubelet's unit would give it at its next start."""
    unit = ctx.facts.units["kubelet"]
    return [
        one.value for one in command_of(unit, environment_of(unit, files_with(ctx, unit.environment_files)))
    ][1:]


def _flags(ctx: Context) -> dict[str, str]:
    switches = {word[2:] for word in ctx.with_facts(_words)}
    return {name: value or "true" * (name in switches) for name, value in ctx.facts.kubelet_flags.items()}


def _configuration_file(ctx: Context) -> str:
    path = ctx.facts.kubelet_flags.get("config", "")
    return files_with(ctx, [path]).get(path, "") if path else ""


def obstacles(ctx: Context) -> list[Failure]:
    unit, kubelet = ctx.facts.units["kubelet"], f"The kubelet on {ctx.node}"
    if not (unit.active and unit.command and PurePosixPath(unit.command[0]).name == "kubelet"):
        cause = f"{kubelet} is not running, or kubelet.service starts it through another program."
        return [Failure(cause, "Make the unit run the kubelet itself, and start it.")]
    if not isinstance(config_file.parse(_configuration_file(ctx)), dict):
        return [Failure(f"{kubelet} has no valid configuration file in --config.", WITH_INSTALLER)]
    if too_old := kubelet_drop_in.too_old(ctx):
        return [Failure(too_old.cause, "Upgrade the cluster with its installer first.")]
    return [*_unread_edits(ctx), *_unusual_flags(ctx), *_unusual_files(ctx)] or list(_cannot_be_kept(ctx))


def _unread_edits(ctx: Context) -> Iterator[Failure]:
    facts, path = ctx.facts, ctx.facts.kubelet_flags["config"]
    written_at = float(ctx.shell.read(script("changed-at", files=path)).split()[0])
    if (
        parse_flags(ctx.with_facts(_words)) != facts.kubelet_flags
        or int(written_at) > facts.units["kubelet"].started_at
    ):
        yield Failure(
            f"The kubelet's flags or {path} on {ctx.node} were edited after the kubelet started.",
            "Undo the edit, or run `systemctl restart kubelet` on the host to put it into effect.",
        )


def _unusual_flags(ctx: Context) -> Iterator[Failure]:
    words, settings, kubelet = (
        ctx.with_facts(_words),
        kubelet_in_effect.settings(ctx),
        f"The kubelet on {ctx.node}",
    )
    for name, usual in USUAL_FLAGS.items():
        if (found := settings.value_of(name)) and found.rstrip("/") != usual:
            yield Failure(f"{kubelet} has {name} set to {found}, but Nodeyard needs {usual}.", WITH_INSTALLER)
    given = Counter(word.partition("=")[0] for word in dict.fromkeys(words) if word.startswith("-"))
    for flag in (flag for flag, count in given.items() if count > 1 or not flag.startswith("--")):
        cause = f"{kubelet} has the flag {flag} more than once, or in its short form."
        yield Failure(cause, "Give each flag once, as --name=value, and restart the kubelet.")


def _unusual_files(ctx: Context) -> Iterator[Failure]:
    facts = ctx.facts
    if not pki.same_ca(facts.files.get(paths.CA_CERTIFICATE, ""), ctx.cluster.ca_certificate):
        yield cluster.lacks_link(ctx)
    if paths.KUBELET_DROP_IN in facts.files:
        cause = f"{ctx.node} already has {paths.KUBELET_DROP_IN}, whose settings would be lost."
        yield Failure(cause, "Rename that file to 05-former.conf, and run `systemctl daemon-reload`.")


def _cannot_be_kept(ctx: Context) -> Iterator[Failure]:
    takeover = read(ctx)
    try:
        validators.validate_arguments(takeover.flags, {})
        component_settings.validate_kubelet_config(takeover.desired["kubelet_config"])
    except ValidationError as error:
        cause = f"The inventory cannot hold the settings of the kubelet on {ctx.node}. {error.messages[0]}"
        yield Failure(cause, WITH_INSTALLER)
    for name, (value, source) in command_line.flags_of(
        kubelet_in_effect.arguments_after_join(ctx, {})
    ).items():
        if takeover.flags.get(name) != (value or "true"):
            yield Failure(
                f"{source} on {ctx.node} has the flag --{name}, which the kubelet does not run with now.",
                "Remove the flag from that file, because kubeadm's drop-in would put it into effect.",
            )
