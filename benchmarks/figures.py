"""What a benchmark gives, and how things are timed."""

import math
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Figure:
    work: str
    measured: str
    baseline: str
    target: str
    holds: bool

    def __str__(self) -> str:
        verdict = "yes" if self.holds else "**no**"
        return f"| {self.work} | {self.measured} | {self.baseline} | {self.target} | {verdict} |"


HEADING = "| Work | Nodeyard | Baseline | Target | Holds |\n|---|---|---|---|---|"


def timed(work: Callable[..., object], *arguments: object, **options: object) -> float:
    began = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - began


def percentile(values: Iterable[float], share: float) -> float:
    ordered = sorted(values)
    return ordered[math.ceil(share * len(ordered)) - 1]


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
