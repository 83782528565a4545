"""A migration operation for changes that leave the database as it is, such as new help texts."""

from typing import Any

from django.db.migrations.operations.base import Operation
from django.db.migrations.state import ProjectState


class StateOnly(Operation):
    """Django rebuilds every related model after each operation, which takes seconds for a hundred of them."""

    def __init__(self, operations: list[Operation]) -> None:
        self.operations = operations

    def state_forwards(self, app_label: str, state: ProjectState) -> None:
        vars(state).pop("apps", None)  # the models are built again once, when they are next needed
        for operation in self.operations:
            operation.state_forwards(app_label, state)

    def database_forwards(self, *_: Any) -> None:
        pass

    database_backwards = database_forwards  # type: ignore[assignment]
