"""The versions that Nodeyard supports, and those that it installs by default."""

from dataclasses import dataclass

# Kubernetes is the newest release that has run in the lab, and that the default YurtHub supports.
DEFAULT_KUBERNETES = "v1.34.3"
DEFAULT_CONTAINERD, DEFAULT_RUNC, DEFAULT_CNI_PLUGINS = "v2.3.9", "v1.4.5", "v1.9.1"
DEFAULT_YURTHUB = "v1.7.0"
HELM = "v4.2.0"
CILIUM, CALICO = "1.19.4", "v3.31.7"  # the versions of their charts


@dataclass(frozen=True)
class Release:
    """One minor version of Kubernetes."""

    has_run: bool  # whether a real cluster of this version has run in Nodeyard's tests
    pause: str  # the tag of the pause image, for a host on which kubeadm cannot be asked yet
    stacked_etcd: tuple[int, int]  # the etcd version that kubeadm installs
    etcd: str  # the version that Nodeyard installs if etcd is not stacked


KUBERNETES = {
    29: Release(False, "3.9", (3, 5), "v3.5.33"),
    30: Release(False, "3.9", (3, 5), "v3.5.33"),
    31: Release(True, "3.10", (3, 5), "v3.5.33"),
    32: Release(True, "3.10", (3, 5), "v3.5.33"),
    33: Release(True, "3.10", (3, 5), "v3.5.33"),
    34: Release(True, "3.10.1", (3, 6), "v3.6.14"),
    35: Release(False, "3.10.1", (3, 6), "v3.6.14"),
    36: Release(False, "3.10.2", (3, 6), "v3.6.14"),
    37: Release(False, "3.10.2", (3, 7), "v3.6.14"),
}
OLDEST = min(KUBERNETES)

# The newest Kubernetes minor version that each OpenYurt release supports.
OPENYURT_SUPPORTS: dict[tuple[int, ...], int] = {(1, 4): 23, (1, 5): 28, (1, 6): 30, (1, 7): 34}


def of(version: str) -> Release:
    """Return the row for a version such as v1.33.4. A version outside the table gets the nearest row."""
    return KUBERNETES[min(max(int(version.split(".")[1]), OLDEST), max(KUBERNETES))]


def untested_warning(version: str) -> str:
    """Return a warning for a version that has never run in Nodeyard's tests, or ""."""
    if of(version).has_run:
        return ""
    tested = [minor for minor, release in KUBERNETES.items() if release.has_run]
    return (
        f"Nodeyard has never been run with Kubernetes {'.'.join(version.split('.')[:2])}. "
        f"It is tested with v1.{min(tested)} to v1.{max(tested)}."
    )
