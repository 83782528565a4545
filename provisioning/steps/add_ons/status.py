"""An add-on's status: whose it is, and whether its release is the desired one."""

from collections.abc import Callable
from dataclasses import dataclass

from nodes.add_ons import AddOn
from provisioning.add_ons.models import InstalledAddOn
from provisioning.state.helm_releases import Release
from provisioning.steps.add_ons import in_cluster, sources
from provisioning.steps.add_ons.sources import Source
from provisioning.steps.base.context import Context


@dataclass(frozen=True)
class Wanted:
    """An add-on that a run installs, and how the run treats an installation that is not Nodeyard's."""

    add_on: AddOn
    takes_ownership: bool = False
    # Recognises an installation by another tool, with or without Helm. Such an installation is left alone.
    is_present: Callable[[Context], bool] | None = None
    is_preset: bool = False  # the inventory does not list it, so its entry is stored with the installation


@dataclass(frozen=True)
class Status:
    row: InstalledAddOn | None
    release: Release | None
    source: Source | None  # None if the add-on is left to others
    is_foreign: bool = False

    @classmethod
    def of(cls, ctx: Context, wanted: Wanted) -> "Status":
        add_on, row = wanted.add_on, sources.row_of(ctx, wanted.add_on.name)
        if add_on.once and row and row.installed_at:
            return cls(row, None, None)
        release = in_cluster.release(ctx, add_on.name, add_on.namespace)
        is_ours = row or (release and release.base.description.startswith(sources.BY_NODEYARD))
        is_foreign = not is_ours and bool(release or (wanted.is_present and wanted.is_present(ctx)))
        if is_foreign and not wanted.takes_ownership:
            return cls(row, release, None, is_foreign=True)
        return cls(row, release, Source.of(ctx, add_on, row), is_foreign)

    @property
    def is_outdated(self) -> bool:
        """Whether the release is not from the desired chart, values and secrets. This downloads nothing."""
        if self.source is None:
            return False
        latest, desired = self.release and self.release.latest, self.source.description(self.source.pinned)
        return not (latest and latest.status == "deployed" and latest.description == desired)
