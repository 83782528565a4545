"""Proving that a node works: a pod starts on it with an address, and the API server reaches its kubelet."""

from provisioning.engine.step_lists import only_if
from provisioning.steps.base.context import Step
from provisioning.steps.node.kubelet_access import KubeletIsReachable
from provisioning.steps.node.trial_pod import DeleteTestPod, StartTestPod


def steps(wanted: bool, *, was_edge: bool = False) -> list[Step]:
    """`was_edge` says that the node may be behind NAT, although it is no longer an edge node."""
    return only_if(wanted, StartTestPod(), DeleteTestPod(), KubeletIsReachable(was_edge))
