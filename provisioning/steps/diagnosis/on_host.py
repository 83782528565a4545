"""Causes on the host itself: its disk, units, certificate, clock and way to the API server."""

import re
import time

from provisioning.remote import paths, pki
from provisioning.remote.kube import Object
from provisioning.scripts import script
from provisioning.state import membership, runtime
from provisioning.state.objects import condition, ready_condition
from provisioning.steps.base.context import Context
from provisioning.steps.base.files import missing_paths
from provisioning.steps.base.units import masked
from provisioning.steps.diagnosis.cause import NEVER, Cause, last_error, quoted
from provisioning.steps.host import host_preflight, kubelet_in_effect, runtime_in_effect

FULL_BELOW_KIB = 1024
CRASH_SECONDS = 10  # one more start of the kubelet's unit
HARMLESS = "Unable to read config path"  # a worker has no folder for static pods, and says so every second


def journal(ctx: Context, unit: str) -> str:
    return ctx.journal_of(unit, since=time.time() - 3600)


def full_disk(ctx: Context, node: Object | None) -> Cause | None:
    folders = [paths.KUBELET_FOLDER, "/var/log", "/var/log/pods", "/run"]
    if runtime.of(ctx.facts) == runtime.CONTAINERD:
        folders.append(runtime_in_effect.containerd(ctx).settings.root)
    output = ctx.shell.read(script("free-space", folders="\n".join(folders))).decode(errors="replace")
    for kib, inodes, all_inodes, point in re.findall(r"(?m)^ *(\d+) +(\d+) +(\d+) (.+)$", output):
        if int(kib) < FULL_BELOW_KIB or (int(all_inodes) and not int(inodes)):
            sentence = f"The file system {point} on {ctx.node} is full."
            return Cause("full-disk", sentence, "Free some space there.", output, patience=10)
    return None


def pressure(ctx: Context, node: Object | None) -> Cause | None:
    for kind, resource in {"DiskPressure": "disk space", "PIDPressure": "process IDs"}.items():
        if node and condition(node, kind).get("status") == "True":
            sentence = (
                f"The kubelet on {ctx.node} admits no pods, because the host is short of {resource} ({kind})."
            )
            return Cause("pressure", sentence, f"Free some {resource} on the host.")
    return None


def runtime_is_down(ctx: Context, node: Object | None) -> Cause | None:
    return _unit_is_down(ctx, runtime.of(ctx.facts).unit) if runtime.is_known(ctx.facts) else None


def kubelet_is_down(ctx: Context, node: Object | None) -> Cause | None:
    return _unit_is_down(ctx, membership.kubelet_of(ctx.facts).unit)


def _unit_is_down(ctx: Context, name: str) -> Cause | None:
    unit = ctx.facts.units[name]
    if unit.active or not unit.exists:
        return None
    if unit.is_masked:
        problem = masked(ctx, name)
        return Cause(f"{name}-masked", problem.cause, problem.remedy, patience=0)
    log = journal(ctx, name)
    if unit.stopped and not unit.failed:
        sentence = f"{name}.service is not running on {ctx.node}."
        return Cause(f"{name}-stopped", sentence, f"Run `repair` on {ctx.node} to start it.", log)
    if not (unit.failed or unit.is_restarting):
        return Cause(
            f"{name}-starting", f"{name}.service is still starting on {ctx.node}.", "Wait for it.", log
        )
    return Cause(
        f"{name}-exits",
        f"{name}.service keeps exiting on {ctx.node}, and says: {last_error(log)}.",
        f"Fix that on the host. `journalctl -u {name}` has the full log.",
        log,
        patience=CRASH_SECONDS,
    )


def hub_is_down(ctx: Context, node: Object | None) -> Cause | None:
    if ctx.facts.hubs or not membership.runs_behind_hub(ctx.facts):
        return None
    sentence = f"The kubelet on {ctx.node} connects through YurtHub, which is not running."
    return Cause("hub-stopped", sentence, f"Run `repair` on {ctx.node}.", journal(ctx, "yurthub"))


def expired_certificate(ctx: Context, node: Object | None) -> Cause | None:
    kubelet = membership.kubelet_of(ctx.facts)
    expiry = pki.expiry(kubelet.certificate)
    if expiry is None or pki.is_current(kubelet.certificate) or kubelet.runs_behind_hub:
        return None
    remedy = (
        "Restart k3s on the host."
        if kubelet.is_k3s
        else f"Run `repair` on {ctx.node}, which issues a new certificate."
    )
    sentence = f"The client certificate of the kubelet on {ctx.node} expired on {expiry:%F at %H:%M} UTC."
    return Cause("expired-certificate", sentence, remedy, patience=NEVER if kubelet.is_k3s else 10)


def wrong_clock(ctx: Context, node: Object | None) -> Cause | None:
    offset = ctx.facts.clock_offset
    if abs(offset) <= host_preflight.MAX_CLOCK_OFFSET:
        return None
    sentence = (
        f"The clock of {ctx.node} is {abs(offset):.0f} s {'ahead of' if offset > 0 else 'behind'} "
        "Nodeyard's, "
        "so the host may take valid certificates for invalid."
    )
    return Cause("clock", sentence, "Synchronize the host's clock with NTP.", _kubelets_log(ctx))


def no_way_to_api_server(ctx: Context, node: Object | None) -> Cause | None:
    kubelet = membership.kubelet_of(ctx.facts)
    server = ctx.cluster.endpoint if kubelet.wirings or not kubelet.server else kubelet.server
    for problem in host_preflight.can_reach(ctx, server.removeprefix("https://")):
        return Cause("no-route", problem.cause, problem.remedy, _kubelets_log(ctx))
    return None


def no_resolv_conf(ctx: Context, node: Object | None) -> Cause | None:
    path = kubelet_in_effect.settings(ctx).value_of("resolv-conf")
    if not path or not missing_paths(ctx.shell, [path]):
        return None
    sentence = f"{ctx.node} has no {path}, which the kubelet reads to give every pod its DNS settings."
    remedy = "Create that file, or point the kubelet's setting resolvConf at a file that the host has."
    return Cause("resolv-conf", sentence, remedy, patience=10)


def as_the_kubelet_says(ctx: Context, node: Object | None) -> Cause:
    """Quote the Node's condition, and the kubelet's last error if it has stopped reporting."""
    log, ready = _kubelets_log(ctx), ready_condition(node) if node else {}
    if ready.get("status") == "False":
        sentence = f"The kubelet on {ctx.node} reports: {quoted(ready.get('message', ''))}."
    else:
        sentence = f"The kubelet on {ctx.node} runs but does not report, and last said: {last_error(log)}."
    remedy = "Read the journals of the kubelet and of the container runtime on the host."
    return Cause("unknown", sentence, remedy, log)


def _kubelets_log(ctx: Context) -> str:
    lines = journal(ctx, membership.kubelet_of(ctx.facts).unit).splitlines(keepends=True)
    return "".join(line for line in lines if HARMLESS not in line)
