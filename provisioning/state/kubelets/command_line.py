"""The command line that the kubelet of a host will get once kubeadm has joined the host."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby

from provisioning.remote import paths
from provisioning.remote.facts import Unit, parse_flags
from provisioning.state.unit_environment import Sourced, command_of, environment_of

FROM_KUBEADM = "KUBELET_KUBEADM_ARGS"
# The flags that the unit itself must have. kubeadm writes its files to these paths.
OF_THE_UNIT = {
    "bootstrap-kubeconfig": paths.BOOTSTRAP_KUBECONFIG,
    "kubeconfig": paths.KUBELET_KUBECONFIG,
    "config": paths.KUBELET_CONFIG,
}


def with_standard_drop_in(unit: Unit) -> Unit:
    """Return the unit as it is after a join, which adds kubeadm's drop-in if the unit lacks it."""
    if paths.KUBELET_FLAGS in unit.environment_files:
        return unit
    flags = (f"--{name}={value}" for name, value in OF_THE_UNIT.items())
    return replace(
        unit,
        environment_files=(*unit.environment_files, paths.KUBELET_FLAGS, paths.KUBELET_EXTRA_FLAGS[0]),
        command=("kubelet", *flags, f"${FROM_KUBEADM}", "$KUBELET_EXTRA_ARGS"),
    )


def after_join(unit: Unit, files: Mapping[str, str], from_kubeadm: Mapping[str, str]) -> list[Sourced]:
    """Return the kubelet's arguments, given the flags that kubeadm will write to its file."""
    environment = environment_of(unit, {**files, paths.KUBELET_FLAGS: f"{FROM_KUBEADM}=placeholder"})
    own = [Sourced(f"--{name}={value}", paths.KUBELET_FLAGS) for name, value in from_kubeadm.items()]
    words = command_of(unit, environment)[1:]
    return [one for word in words for one in (own if word.source == paths.KUBELET_FLAGS else [word])]


def flags_of(words: list[Sourced]) -> dict[str, Sourced]:
    """Return the value of each flag that wins, with its source."""
    return {
        name: Sourced(value, source)
        for source, group in groupby(words, lambda word: word.source)
        for name, value in parse_flags([word.value for word in group]).items()
    }
