"""What an add-on is made from: its chart, its values and its secrets."""

import base64
import hashlib
import json
from dataclasses import dataclass, field
from functools import partial

from nodes import releases
from nodes.add_ons import AddOn, with_secrets
from nodes.manifests import parse_manifests
from provisioning.add_ons.models import InstalledAddOn
from provisioning.errors import Failure
from provisioning.remote import charts, helm
from provisioning.remote.kube import Object
from provisioning.steps.base.context import Context

DEFINITION = "CustomResourceDefinition"
BY_NODEYARD = "Installed by Nodeyard"


def row_of(ctx: Context, name: str) -> InstalledAddOn | None:
    return InstalledAddOn.objects.filter(cluster=ctx.run.cluster_id, name=name).first()


def program(ctx: Context) -> helm.Helm:
    return helm.Helm(ctx.fetch(helm.artifact(releases.HELM)))


@dataclass(frozen=True)
class Source:
    add_on: AddOn
    pinned: str  # the SHA-256 that the chart must have, or "" if it has never been installed
    secrets: dict[str, str] = field(repr=False)

    @classmethod
    def of(cls, ctx: Context, add_on: AddOn, row: InstalledAddOn | None) -> "Source":
        """This also has the run mask the add-on's secrets, and those that it was last installed with."""
        if not (add_on.manifests or (add_on.repository and add_on.chart and add_on.version)):
            cause = f"The add-on {add_on} has no chart, and `create-cluster` has not installed it."
            raise Failure(cause, "Give the add-on a `repository`, a `chart` and a `version`.")
        secrets = dict(
            ctx.stored_cluster.secrets.filter(name__in=add_on.secret_names).values_list("name", "value")
        )
        for value in (*secrets.values(), *(row.secrets.values() if row else ())):
            ctx.secrets |= {value, base64.b64encode(value.encode()).decode(), json.dumps(value)[1:-1]}
        for name in sorted(add_on.secret_names - secrets.keys()):
            raise Failure(
                f"The add-on {add_on} uses the secret {name}, which {ctx.cluster} does not have.",
                f"Add it with `nodeyard add secret {name} --cluster {ctx.cluster} --value-file FILE`.",
            )
        pinned = add_on.digest.removeprefix("sha256:") or (row.pins.get(add_on.source, "") if row else "")
        return cls(add_on, pinned, secrets)

    def description(self, sha256: str) -> str:
        """Return what Helm stores with a revision. It differs for any other chart, values or secrets."""
        inputs = [sha256, self.add_on.values, self.add_on.manifests, self.secrets]
        return (
            f"{BY_NODEYARD} ({hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:24]})"
        )

    def request(self, ctx: Context) -> helm.Request:
        add_on = self.add_on
        if add_on.manifests:
            values = helm.values_for([one for one in self._objects if one["kind"] != DEFINITION])
            return helm.Request(add_on.name, add_on.namespace, helm.MANIFESTS_CHART, values)
        chart = charts.Chart(add_on.repository, add_on.chart, add_on.version)
        archive = ctx.fetch(chart.artifact, partial(charts.fetch, chart=chart, sha256=self.pinned))
        charts.require_digest(chart, archive, self.pinned)
        return helm.Request(add_on.name, add_on.namespace, archive, with_secrets(add_on.values, self.secrets))

    def sha256(self, ctx: Context) -> str:
        return "" if self.add_on.manifests else self.pinned or self.request(ctx).chart.name

    def definitions(self, ctx: Context) -> list[Object]:
        """Return the CRDs that are not a part of the release, so that no later revision deletes them."""
        if self.add_on.manifests:
            return [one for one in self._objects if one["kind"] == DEFINITION]
        return program(ctx).definitions(self.request(ctx), *capabilities(ctx))

    @property
    def _objects(self) -> list[Object]:
        return list(with_secrets(parse_manifests(self.add_on.manifests, with_secrets=True), self.secrets))


def capabilities(ctx: Context) -> list[str]:
    """Return the options that tell Helm about the cluster, when it renders a chart without contacting it."""
    groups = (ctx.kube.get("/apis") or {})["groups"] if ctx.cluster.endpoint else []
    versions = [f"--api-versions={one['groupVersion']}" for group in groups for one in group["versions"]]
    return [f"--kube-version={ctx.version}", *versions]
