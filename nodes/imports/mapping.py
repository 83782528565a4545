"""What only the user can say about a file: the questions of a preview, and the mapping that answers them."""

import json
from dataclasses import dataclass, field

from nodes.imports import columns, roles

MAX_ANSWERS = 500  # of each kind
# By the kind of a question, which is also its key in a mapping.
CHOICES = {
    "groups": (*roles.ROLES, roles.BASTION, roles.NONE, roles.SKIP),
    "columns": (*columns.FIELDS, columns.IGNORE),
    "roles": (*roles.ROLES, roles.SKIP),
}
SHEET = "sheet"


@dataclass(frozen=True)
class Mapping:
    groups: dict[str, str] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    sheet: str = ""


@dataclass(frozen=True)
class Question:
    """A group, a column, a role's word or the choice of a sheet, and how it is read."""

    kind: str
    name: str
    line: int | None
    choices: tuple[str, ...]
    answer: str | None  # None stops the import until the mapping gives one
    suggestion: str | None = None  # never used without the user's word
    examples: tuple[str, ...] = ()

    @property
    def is_open(self) -> bool:
        return self.answer is None

    @property
    def text(self) -> str:
        return {
            "groups": f"Which role do the hosts of the group {self.name!r:.80} have?",
            "columns": f"Which field is the column {self.name!r:.80}?",
            "roles": f"Which role does {self.name!r:.80} mean?",
            SHEET: "Which sheet of the workbook is to be imported?",
        }[self.kind]

    @property
    def how_to_answer(self) -> str:
        """For a caller of the API."""
        value = self.suggestion or "CHOICE"
        mapping = {self.kind: value if self.kind == SHEET else {self.name: value}}
        return (
            f"Send the form field `mapping` with `{json.dumps(mapping, ensure_ascii=False)}`. "
            f"The choices are: {', '.join(self.choices)}."
        )
