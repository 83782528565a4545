"""A cluster's desired add-ons: those that it lists, and the presets that Nodeyard has installed."""

from nodes import add_on_presets
from nodes.add_ons import OF_OPENYURT, AddOn
from nodes.models import Cluster


def of(cluster: Cluster, *, with_openyurt: bool = False) -> list[AddOn]:
    installed = dict(cluster.installed_add_ons.values_list("name", "preset")) if cluster.pk else {}
    named = {*installed, *(one["name"] for one in cluster.add_ons), *(OF_OPENYURT * with_openyurt)}
    openyurt = [one for one in add_on_presets.openyurt(cluster.yurthub_version) if one["name"] in named]
    return add_on_presets.completed([*filter(None, installed.values()), *openyurt], cluster.add_ons)


def of_openyurt(cluster: Cluster) -> list[AddOn]:
    return [one for one in of(cluster, with_openyurt=True) if one.name in OF_OPENYURT]


def pending(cluster: Cluster) -> list[AddOn]:
    """Return the add-ons that have not been seen healthy with their current entries and secrets."""
    wanted = of(cluster)
    if not (wanted and cluster.pk):
        return wanted
    rows = {row.name: row for row in cluster.installed_add_ons.all()}
    secrets = dict(cluster.secrets.values_list("name", "value"))

    def is_applied(add_on: AddOn) -> bool:
        if (row := rows.get(add_on.name)) is None or row.installed_at is None:
            return False
        has_secrets = all(row.secrets.get(name) == secrets.get(name) for name in add_on.secret_names)
        return add_on.once or (row.entry_digest == add_on.entry_digest and has_secrets)

    return [one for one in wanted if not is_applied(one)]
