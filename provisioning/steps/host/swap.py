"""Disabling swap, immediately and at every boot, unless the kubelet is configured to tolerate it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from provisioning.engine.step import Done, Needed, Verdict
from provisioning.remote import paths
from provisioning.remote.facts import Facts
from provisioning.scripts import script, unit_file
from provisioning.state import membership
from provisioning.state.kubelets.base import Contents
from provisioning.steps.base.changes import run_command
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import Files, RestoreFiles
from provisioning.steps.host import kubelet_in_effect

ENTRY = re.compile(r"(?m)^(?=[ \t]*[^#\s]\S*[ \t]+\S+[ \t]+swap(?:\s|$))")


def files(facts: Facts) -> Contents:
    """Return the files that keep swap off after a reboot.

    The kubelet drop-in covers swap that is not in fstab: zram, a partition that is found by its type, or a
    swap file that a service enables.
    """
    fstab = facts.files.get(paths.FSTAB)
    if not (facts.swap_is_on or ENTRY.search(fstab or "")):
        return {}
    return {
        paths.FSTAB: fstab and ENTRY.sub("# Off for the kubelet, by Nodeyard: ", fstab),
        paths.KUBELET_SWAP_DROP_IN: unit_file("20-nodeyard-swap.conf"),
    }


class SwapOff(Files):
    def __init__(self, kubelet_args: Mapping[str, str] | None) -> None:
        """If `kubelet_args` is None, the node's kubelet_args from the inventory apply."""
        super().__init__("swap", "Disable swap permanently", lambda ctx: files(ctx.facts), script("swap-off"))
        self.kubelet_args = kubelet_args

    def check(self, ctx: Context) -> Verdict:
        # A joined kubelet keeps the settings that it joined with, even if the desired ones have changed.
        if not files(ctx.facts) or membership.is_joined(ctx.facts) or self._is_tolerated(ctx):
            return Done()
        verdict = super().check(ctx)
        return Needed([*verdict.changes, run_command("swapoff --all")]) if ctx.facts.swap_is_on else verdict

    def _is_tolerated(self, ctx: Context) -> bool:
        fails = kubelet_in_effect.after_join(ctx, "fail-swap-on", self.kubelet_args)
        return (fails or "").lower() in ("false", "f", "0")

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return [RestoreFiles(self.name, saved, script("swap-on"))]
