"""A search of the history gives the same rows with SQLite's trigram index as without it."""

import pytest
from django.db import connection

from controlplane.pages.lists import containing
from controlplane.sqlite import search
from provisioning.engine.models import Run

SUBJECTS = ["web-1", "WEB-12", "db_1", "dbx1", '50% "off"', "Größe", "a OR b", "{subject}: x*", "c:\\temp"]


def found(text):
    return sorted(run.subject for run in containing(Run.objects.all(), "subject requested_by", text))


@pytest.mark.parametrize("most_matches", [1, 100])
def test_the_index_changes_no_result(db, monkeypatch, most_matches):
    monkeypatch.setattr(search, "MOST_MATCHES", most_matches)
    Run.objects.bulk_create(Run(subject=subject, requested_by="ada") for subject in SUBJECTS)
    texts = [
        "ada",
        "Web-1",
        *(one[start : start + size] for one in SUBJECTS for start in (0, 1) for size in (2, 4, 9)),
    ]
    without = {text: found(text) for text in texts}
    search.build_missing_indexes()
    assert {text: found(text) for text in texts} == without
    assert (found("Web-1"), found("db_1"), len(found("ada"))) == (
        ["WEB-12", "web-1"],
        ["db_1"],
        len(SUBJECTS),
    )


@pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL keeps its own indexes")
def test_the_index_follows_writes_and_is_rebuilt_once_its_triggers_are_gone(db):
    def indexed(text):
        return [
            run.subject
            for run in Run.objects.filter(search.candidates("provisioning_run", ["subject"], text))
        ]

    search.build_missing_indexes()
    renamed, deleted, _ = (Run.objects.create(subject=name) for name in ("old-1", "old-2", "other"))
    Run.objects.filter(pk=renamed.pk).update(subject="new-1")
    deleted.delete()
    assert (indexed("old"), indexed("new")) == ([], ["new-1"])

    for change in ("insert", "update", "delete"):  # as a migration does when it rebuilds the table
        connection.cursor().execute(f"DROP TRIGGER provisioning_run_search_{change}")
    Run.objects.create(subject="new-2")
    assert found("new") == ["new-1", "new-2"]
    search.build_missing_indexes()
    assert indexed("new") == ["new-1", "new-2"]
