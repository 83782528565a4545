"""Which workflows a page suggests. This is only advice: a workflow's preflight decides."""

from collections.abc import Callable
from typing import Any

from nodes.models import JOINED, Node, NodeRole, NodeState
from provisioning.workflows import WORKFLOWS
from provisioning.workflows.base import Workflow

WITHOUT_PLAN = {"probe"}


def _is_worker(node: Node) -> bool:
    return node.role == NodeRole.WORKER


# In the order of a node's life. A workflow that is not listed fits every node.
FITS: dict[str, Callable[[Node], bool]] = {
    "adopt": lambda node: not _is_worker(node) or (node.cluster is None and node.state in JOINED),
    "join": lambda node: _is_worker(node) and node.state not in JOINED,
    "convert": lambda node: node.is_member and node.state == NodeState.PLAIN,
    "revert": lambda node: node.is_member and node.state != NodeState.PLAIN,
    "reset": lambda node: _is_worker(node) and node.cluster is not None,
}


def all_workflows() -> list[Workflow[Any]]:
    return [WORKFLOWS[name] for name in dict.fromkeys([*FITS, *sorted(WORKFLOWS)])]


def fitting(node: Node) -> list[Workflow[Any]]:
    return [one for one in all_workflows() if one.name not in FITS or FITS[one.name](node)]
