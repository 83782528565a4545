"""etcd's arithmetic. Learners do not count."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Quorum:
    voters: int
    healthy: int

    @classmethod
    def of(cls, health_of_voters: Sequence[bool]) -> "Quorum":
        return cls(len(health_of_voters), sum(health_of_voters))

    @property
    def needed(self) -> int:
        return self.voters // 2 + 1

    @property
    def holds(self) -> bool:
        return self.healthy >= self.needed

    @property
    def failures_tolerated(self) -> int:
        return max(self.healthy - self.needed, 0)

    def __str__(self) -> str:
        spare = self.failures_tolerated
        margin = f"can take {spare} failure{'' if spare == 1 else 's'}" if self.holds else "no quorum"
        return f"{self.healthy} of {self.voters} voters healthy, {self.needed} needed: {margin}"
