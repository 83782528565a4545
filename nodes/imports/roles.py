"""The words by which files name a role."""

import re

CONTROL_PLANE, ETCD, WORKER = ROLES = ("control-plane", "etcd", "worker")
BASTION = "bastion"  # a jump host in front of the others
NONE = "none"  # says nothing about a host's role
SKIP = "skip"  # the host is left out, whatever else the file says of it

_WORDS = {
    **dict.fromkeys(("control_plane", "controlplane", "cp", "master"), CONTROL_PLANE),
    **dict.fromkeys(("worker", "node", "agent", "worker_node"), WORKER),
    **dict.fromkeys(("control_plane_node", "master_node"), CONTROL_PLANE),
    **dict.fromkeys(("etcd", "etcd_node"), ETCD),
}
_HINTS = {
    CONTROL_PLANE: re.compile(r"master|control|(?<![a-z])(cp|ctrl)s?(?![a-z])"),
    ETCD: re.compile("etcd"),
    WORKER: re.compile("worker|minion|node|agent"),
}


def word(text: str) -> str:
    """A heading or a group's name, however it is spelt."""
    return "_".join(text.lower().replace("-", " ").replace("_", " ").split())


def role_of(text: str, *, has_agents: bool = False) -> str | None:
    """`server` is a control plane only in the words of k3s and RKE2, which call the workers agents."""
    prefix, _, rest = (name := word(text).removesuffix("s")).partition("_")
    if prefix in ("k8s", "kube", "kubernetes", "k3s", "rke2"):
        name, has_agents = rest, has_agents or prefix in ("k3s", "rke2")
    return CONTROL_PLANE if name == "server" and has_agents else _WORDS.get(name)


def is_agent(text: str) -> bool:
    return word(text) in ("agent", "agents")


def hinted_role(text: str) -> str | None:
    """What a name such as `prod_masters` may mean. That is a reason to ask, and no more."""
    if word(text) in ("server", "servers"):
        return CONTROL_PLANE
    return next((role for role, hint in _HINTS.items() if hint.search(text.lower())), None)


def main_role(roles: set[str] | tuple[str, ...]) -> str | None:
    """A node has one role. A control plane or a worker may hold an etcd member as well."""
    return next((role for role in (CONTROL_PLANE, WORKER, ETCD) if role in roles), None)
