"""How work on a host or a cluster goes wrong. Every error says what happened and what to do."""


class Failure(Exception):
    """Trying again would not help."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause} {remedy}")
        self.cause, self.remedy = cause, remedy


class Transient(Failure):
    """May pass by itself, so the step is tried again."""


class Unreachable(Transient):
    """The host does not answer over SSH."""
