"""Both stores refuse the same values. `make test` runs this on each."""

import pytest
from django.db import DataError, connection, transaction
from django.db.migrations.loader import MigrationLoader

from controlplane import storable
from controlplane.errors import Refusal
from controlplane.validation import validate
from nodes.models import Cluster
from provisioning.backup import tables

pytestmark = pytest.mark.django_db

REFUSED = {
    "too long": ("version", "v" * 65),
    "NUL in limited text": ("version", "a\0"),
    "NUL in text": ("trusted_cas", "a\0"),
    "NUL in JSON": ("pools", [{"name": "a\0"}]),
    "NUL in a JSON key": ("pools", [{"a\0": 1}]),
    "half a surrogate pair in JSON": ("pools", ["\ud800"]),
    "infinity in JSON": ("pools", [float("inf")]),
    "NaN in JSON": ("pools", [float("nan")]),
    "a large number": ("snapshots_kept", 2**31),
}


def _changed(fields):
    cluster = Cluster.objects.create(name="east")
    vars(cluster).update(fields)
    return cluster


WRITES = {
    "create": lambda fields: Cluster.objects.create(name="east", **fields),
    "save": lambda fields: _changed(fields).save(),
    "update": lambda fields: Cluster.objects.filter(pk=_changed({}).pk).update(**fields),
    "bulk_create": lambda fields: Cluster.objects.bulk_create([Cluster(name="east", **fields)]),
    "bulk_update": lambda fields: Cluster.objects.bulk_update([_changed(fields)], list(fields)),
}


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("case", REFUSED)
def test_every_write_refuses_what_postgresql_refuses(write, case):
    if (connection.vendor, write, case) == ("postgresql", "bulk_update", "too long"):
        pytest.skip("Django casts the value there, which cuts it without an error")
    field, value = REFUSED[case]
    with pytest.raises(DataError), transaction.atomic():
        WRITES[write]({field: value})


@pytest.mark.parametrize("write", WRITES)
def test_values_at_the_limits_are_stored_whole(write):
    fields = {
        "version": "é" * 64,
        "snapshots_kept": 2**31 - 1,
        "pools": ["\\u0000", "😀"],
        "k3s_token": "a\0",
    }
    WRITES[write](fields)
    assert Cluster.objects.values(*fields).get() == fields


def test_no_query_looks_for_nul():
    with pytest.raises(DataError):
        Cluster.objects.filter(name="a\0").exists()


@pytest.mark.parametrize("case", [case for case in REFUSED if case != "a large number"])
def test_what_was_observed_is_made_to_fit_and_what_was_typed_is_refused(case):
    field, value = REFUSED[case]
    with pytest.raises(Refusal) as refusal:
        validate(Cluster(name="east", **{field: value}))
    assert refusal.value.field == field
    fitted = storable.fitted(Cluster, {field: value})
    Cluster.objects.create(name="east", **fitted)
    assert Cluster.objects.values(field).get() == fitted


@pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL never held such a row")
def test_a_row_from_before_these_checks_opens_migrates_and_is_backed_up():
    Cluster.objects.create(name="east")
    odd = "v" * 100 + "\0"
    with connection.cursor() as cursor:
        cursor.execute("UPDATE nodes_cluster SET version = %s", [odd])

    Cluster.objects.update(direct_api=True)
    in_a_migration = MigrationLoader(None).project_state().apps.get_model("nodes", "Cluster")
    in_a_migration.objects.get().save()
    columns, rows = list(tables.fields(Cluster)), [list(row) for row in tables.read(Cluster)]
    Cluster.objects.all().delete()
    tables.insert(Cluster, columns, rows)
    assert Cluster.objects.values_list("version", "direct_api").get() == (odd, True)
