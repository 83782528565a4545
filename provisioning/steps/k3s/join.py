"""Joining a host as a k3s agent."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from nodes import k3s_tokens
from nodes.k3s_tokens import Token
from nodes.models import Cluster
from provisioning.bundles.actions import bundle_store
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict, Wait
from provisioning.errors import Failure
from provisioning.remote import artifacts, paths
from provisioning.remote.artifacts import Artifact
from provisioning.remote.shell import error_summary
from provisioning.scripts import script, unit_file
from provisioning.state import membership
from provisioning.state.kubelets import desired, k3s_join_file, k3s_settings
from provisioning.state.kubelets.base import KUBELET_PORT, Contents
from provisioning.state.kubelets.k3s import K3sKubelet
from provisioning.state.registration import Registration, kubelet_may_set
from provisioning.state.versions import KUBELET_MAY_LAG, minor
from provisioning.steps.base.binaries import Programs
from provisioning.steps.base.changes import systemctl
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import Files, write_secrets
from provisioning.steps.base.preflight import Inspection, can_be_planned
from provisioning.steps.base.step_groups import JoinsCluster
from provisioning.steps.base.units import Unit
from provisioning.steps.host import egress, host_preflight, kernel, kubelet_drop_in, overrides
from provisioning.steps.k3s import reset
from provisioning.steps.node import bootstrap_token, node_identity
from provisioning.steps.node.metadata import NodeMetadata
from provisioning.steps.node.readiness import NodeReady


def inspections(registration: Registration) -> list[Inspection]:
    return [
        *(node_identity.identity, node_identity.name_is_free, host_preflight.api_is_reachable),
        *(host_preflight.machine, host_preflight.settings(registration.node_ip), can_be_planned(_programs())),
        *(kernel.has_bridge_filter, overrides.of_sysctls, overrides.of_proxy),
        *(_host, _token_is_valid, settings_are_readable, partial(_settings_are_not_overridden, registration)),
    ]


def steps(registration: Registration) -> list[Step]:
    return [
        kernel.Kernel(),
        *egress.steps(),
        _programs(),
        kubelet_drop_in.before_join(),
        Files("k3s-config", "Configure the k3s agent", partial(_files, registration), script("reload-units")),
        reset.DeleteOldPassword(),
        AgentToken(),
        K3sJoin(),
        NodeReady(),  # keep the token until the Node exists, since an agent that restarts earlier needs it
        bootstrap_token.DeleteToken(of=AgentToken),
        Unit("k3s-at-boot", "Enable the k3s agent at boot", "k3s-agent", running=None),
        NodeMetadata(
            "labels-and-taints", "Set the node's labels and taints", registration.labels, registration.taints
        ),
    ]


def _programs() -> Programs:
    return Programs("install-k3s", "Install k3s and any bundled k3s images", _missing)


def _missing(ctx: Context) -> dict[str, Artifact]:
    facts, kubelet = ctx.facts, K3sKubelet(ctx.facts)
    wanted = (
        {} if "k3s" in facts.programs else {paths.K3S_BINARY: artifacts.k3s(ctx.version, facts.architecture)}
    )
    images = artifacts.k3s_images(ctx.version, facts.architecture)
    if not kubelet.is_joined and bundle_store().file(images):
        wanted[f"{kubelet.folder}/images/{images.location.rpartition('/')[2]}"] = images
    return {path: artifact for path, artifact in wanted.items() if not facts.has(path)}


def configuration(cluster: Cluster, name: str, registration: Registration) -> str:
    """Return the agent's drop-in. Keys that end in `+` append to the lists in the host's other files."""
    from_fields = {"cloud-provider": cluster.cloud_provider, "provider-id": registration.provider_id}
    arguments = registration.kubelet_args | {key: value for key, value in from_fields.items() if value}
    labels = sorted(registration.labels.items())
    settings = {
        "server": f"https://{cluster.endpoint}",
        "token-file": paths.K3S_TOKEN,
        "node-name": name,
        "node-ip": registration.node_ip,
        "node-label+": [f"{key}={value}" for key, value in labels if kubelet_may_set(key)],
        "node-taint+": registration.taints,
        "kubelet-arg+": [f"{key}={value}" for key, value in sorted(arguments.items())],
    }
    return k3s_join_file.as_text(settings)


def _files(registration: Registration, ctx: Context) -> Contents:
    facts = ctx.facts
    if membership.is_joined(facts):
        return {}
    # With a cloud provider, the kubelet reports no address until the provider has initialized the Node.
    if ctx.cluster.cloud_provider and not registration.node_ip and facts.owns(ctx.node.address):
        registration = replace(registration, node_ip=ctx.node.address)
    registration = replace(
        registration, kubelet_args=desired.arguments(ctx.cluster, ctx.node, registration.kubelet_args)
    )
    files = {paths.K3S_JOIN_CONFIG: configuration(ctx.cluster, ctx.node.kubernetes_name, registration)}
    if not facts.units["k3s-agent"].exists:
        files[paths.K3S_AGENT_UNIT] = unit_file(
            "k3s-agent.service", k3s=facts.programs.get("k3s", paths.K3S_BINARY)
        )
    return files


def _host(ctx: Context) -> Iterator[Failure]:
    facts, node = ctx.facts, ctx.node
    if facts.units["k3s"].exists:
        yield Failure(
            f"{node} is set up as a k3s server.",
            "Nodeyard joins only k3s agents. Uninstall the k3s server first.",
        )
    if KUBELET_PORT in facts.listening and not membership.trusted_ca(facts):
        yield Failure(
            f"The kubelet's port, 10250, is already in use on {node}.",
            "Stop the process that listens on it. `ss -ltnp` on the host shows which one.",
        )
    if "k3s" in facts.programs:
        installed, newest = facts.versions.get("k3s"), minor(ctx.version)
        if not installed or not newest - KUBELET_MAY_LAG <= minor(installed) <= newest:
            cause = f"k3s on {node} is {installed or 'broken'}, so it cannot join a {ctx.version} cluster."
            yield Failure(cause, f"Remove k3s from the host, so that Nodeyard installs {ctx.version}.")


def _token_is_valid(ctx: Context) -> Iterator[Failure]:
    if not ctx.cluster.k3s_token or membership.is_joined(ctx.facts):
        return
    given = Token.parse(ctx.cluster.k3s_token)
    remedy = "Correct the cluster's k3s_token, or clear it so that Nodeyard creates a token for each join."
    if given.ca_hash not in ("", k3s_tokens.ca_hash(ctx.cluster.ca_certificate)):
        yield Failure(f"The CA hash in the k3s token does not match the CA of {ctx.cluster}.", remedy)
    if given.bootstrap_id and not ctx.kube.get(
        f"{bootstrap_token.SECRETS}/bootstrap-token-{given.bootstrap_id}"
    ):
        yield Failure(
            f"The bootstrap token in k3s_token does not exist in {ctx.cluster}. It may have expired.", remedy
        )


def settings_are_readable(ctx: Context) -> Iterator[Failure]:
    files = ctx.facts.files
    for path in k3s_settings.config_files(files):
        if not k3s_settings.is_readable(files[path]):
            yield Failure(f"{path} on {ctx.node} is not a YAML mapping.", "Fix the file on the host.")
    if (other := k3s_settings.last(K3sKubelet(ctx.facts).settings, "config")) not in ("", paths.K3S_CONFIG):
        yield Failure(
            f"k3s on {ctx.node} reads its settings from {other}, which Nodeyard does not support.",
            f"Move the settings to {paths.K3S_CONFIG}.",
        )


def _settings_are_not_overridden(registration: Registration, ctx: Context) -> Iterator[Failure]:
    files = _files(registration, ctx)
    managed = k3s_settings.merge({path: text or "" for path, text in files.items()}, ())
    effective = K3sKubelet(ctx.facts).settings_with(files)
    overridden = [key for key, values in managed.items() if not set(values) <= set(effective[key])]
    if overridden := overridden + ["with-node-id"] * (bool(files) and "with-node-id" in effective):
        yield Failure(
            f"On {ctx.node}, the k3s unit or a later drop-in overrides the join's configuration by setting "
            f"{', '.join(overridden)}.",
            "Remove those settings from the unit's command line or from the drop-in.",
        )


class AgentToken(bootstrap_token.CreateToken):
    def is_wanted(self, ctx: Context) -> bool:
        return not (ctx.cluster.k3s_token or _is_registered(ctx))


def _is_registered(ctx: Context) -> bool:
    return membership.is_joined(ctx.facts) and ctx.node_object() is not None


class K3sJoin(JoinsCluster):
    name = "k3s-join"
    title = "Join the cluster as a k3s agent"

    def check(self, ctx: Context) -> Verdict:
        if _is_registered(ctx):
            return Done()
        pin = k3s_tokens.ca_hash(ctx.cluster.ca_certificate)
        says = "Write the join token to {target}, readable only by root and pinned to the CA {new}"
        token = Change("write-file", paths.K3S_TOKEN, new=pin, says=says)
        return Needed([token, systemctl("start", "k3s-agent")])

    def apply(self, ctx: Context) -> None:
        if not ctx.waited:
            given = Token.parse(ctx.cluster.k3s_token or bootstrap_token.live_token(ctx, AgentToken))
            ctx.save(secret=given.secret, started=time.time())
            secret = write_secrets({paths.K3S_TOKEN: given.pinned_to(ctx.cluster.ca_certificate) + "\n"})
            ctx.run_command(secret + K3sKubelet(ctx.facts).restart)
        remedy = "Read `journalctl -u k3s-agent` on the host, then resume the run or roll it back."
        raise Wait("the k3s agent to register its Node", ctx.timeout, remedy, status=_agent_log_summary(ctx))

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return reset.steps_to_undo_join()


def _agent_log_summary(ctx: Context) -> str:
    journal = ctx.journal_of("k3s-agent", since=ctx.saved["started"])
    return f"The agent has logged: {error_summary(journal) or 'nothing'}."
