"""How work on a host or a cluster goes wrong. Every error says what happened and what to do."""


class Failure(Exception):
    """Trying again would not help."""

    code = ""  # for programs, where they act on one kind of failure

    def __init__(self, cause: str, remedy: str, *, about: object = None) -> None:
        """`about` is the data at fault, by which accepted drift tells this failure from another."""
        super().__init__(f"{cause} {remedy}")
        self.cause, self.remedy, self.about = cause, remedy, about


class PlanOutdated(Failure):
    """The run would do something else than its plan says, and so would a resume."""

    code = "plan-outdated"


class Transient(Failure):
    """May pass by itself, so the step is tried again."""


class Unreachable(Transient):
    """The host does not answer over SSH."""
