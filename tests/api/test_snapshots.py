import pytest

from provisioning.engine import locks
from provisioning.engine.models import Run
from tests.api.client import LocalApi, end
from tests.snapshots.samples import saved


@pytest.fixture(autouse=True)
def folder(settings, tmp_path):
    settings.NODEYARD_SNAPSHOT_URL = str(tmp_path)
    return tmp_path


def test_they_are_listed_newest_first_and_without_their_keys(api):
    first, *_ = saved("b.1"), saved("c", cluster="west"), saved("a")
    assert api.names("snapshots/") == ["a", "c", "b.1"]
    assert api.names("snapshots/?cluster__name=prod") == ["a", "b.1"]
    shown = api.get("snapshots/b.1/")
    assert shown.pop("created_at")
    assert shown == {
        **{"name": "b.1", "cluster": "prod", "reason": "requested", "run": None},
        **{"revision": 42, "etcd_version": "3.5.21", "size": first.size, "sha256": first.sha256},
        **{"object_count": None, "opened_at": None},
    }
    assert first.key not in "".join(api.answers)
    api.refused(404, "GET", "snapshots/d/")
    api.refused(405, "POST", "snapshots/", {})
    api.refused(405, "PATCH", "snapshots/a/", {})


def test_only_an_admin_deletes_one_and_that_is_audited(api, folder):
    snapshot = saved()
    for role in ("viewer", "operator"):
        LocalApi.as_new_user(role, role).refused(403, "DELETE", "snapshots/prod-1/")
    assert "prod-1" in api.refused(409, "DELETE", "clusters/prod/")["detail"]
    assert (folder / "prod-1").exists()

    api.expect(204, "DELETE", "snapshots/prod-1/")
    assert (api.names("snapshots/"), list(folder.iterdir())) == ([], [])
    [event] = api.get("audit/?action=snapshot.delete")["results"]
    assert (event["actor"], event["target"], event["before"]["sha256"]) == (
        "alice",
        "prod-1",
        snapshot.sha256,
    )
    assert snapshot.key not in "".join(api.answers)


def test_none_is_deleted_while_a_run_holds_its_cluster(fleet, folder):
    run = Run.objects.get(pk=fleet.start("probe", "a"))
    locks.take({saved().cluster: run})
    assert fleet.refused(409, "DELETE", "snapshots/prod-1/")["run"] == run.pk
    assert (folder / "prod-1").exists()
    end(run.pk)
    fleet.expect(204, "DELETE", "snapshots/prod-1/")


def test_it_stays_listed_until_its_file_is_gone(api, folder, settings):
    saved()
    settings.NODEYARD_SNAPSHOT_URL = str(folder / "prod-1/below-a-file")
    assert "NODEYARD_SNAPSHOT_URL" in api.refused(503, "DELETE", "snapshots/prod-1/")["remedy"]
    assert api.get("audit/?action=snapshot.delete")["results"] == []
    settings.NODEYARD_SNAPSHOT_URL = str(folder)
    (folder / "prod-1").unlink()
    api.expect(204, "DELETE", "snapshots/prod-1/")
