"""What an apply will do. It is worked out at the request, so that a run does what its plan says."""

from typing import Any

import pydantic

from provisioning.workflows.base.scope import Scope


class Stage(pydantic.BaseModel, frozen=True):
    """One run of another workflow, usually a batch."""

    title: str
    workflow: str
    cluster: str = ""
    nodes: list[str] = []
    hardware: list[str] = []
    params: dict[str, Any] = {}
    overrides: dict[str, dict[str, Any]] = {}
    parallelism: int | None = None
    destructive: bool = False
    # A stage with a forecast depends on earlier stages, and cannot have a plan of its own.
    forecast: dict[str, str] = {}  # a sentence for each node or machine, or for the cluster
    # For `configure` and `add-ons`: the edits that the inventory will have by then.
    node_edits: dict[str, dict[str, Any]] = {}
    cluster_edits: dict[str, Any] = {}


class Removal(pydantic.BaseModel, frozen=True):
    part: str  # the file's list that had the item
    id: int
    name: str


class ApplyScope(Scope, frozen=True):
    upload: int = 0  # the id of the FleetUpload
    owner: str
    has_edits: bool
    reservations: dict[str, list[str]] = {}  # the machines that are newly chosen, by their group's key
    additions: list[Stage] = []  # these bring nodes into the inventory or into a cluster
    changes: list[Stage] = []
    departures: list[Stage] = []
    removals: list[Removal] = []
    released: list[str] = []  # the machines that leave their group

    @property
    def stages(self) -> list[Stage]:
        return [*self.additions, *self.changes, *self.departures]
