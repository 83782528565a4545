import json
from pathlib import Path

import pytest
from cryptography.fernet import Fernet

from tests.lab import wait_until
from tests.operations.helpers import (
    KEY,
    PASSWORD,
    actions,
    column,
    connect,
    first_attempt,
    lines_of,
    pack,
    refusal,
    sql,
    tables_of,
    with_changes,
)
from tests.support.api import Api

FIXTURES = sorted((Path(__file__).parent / "fixtures").glob("*.backup"))


@pytest.mark.slow
def test_to_postgresql_and_back(install, original, postgres):
    production = install(ENCRYPTION_KEYS=KEY, DATABASE_URL=postgres.new_database())
    production.command("restore", original.backup)
    production.command("backup", production.folder / "backup")
    embedded = install(ENCRYPTION_KEYS=KEY)
    embedded.command("restore", production.folder / "backup")
    embedded.command("backup", embedded.folder / "backup")

    before = tables_of(original.backup)
    assert any(row["created_at"][23:26] != "000" for row in before["nodes.node"]["rows"])
    assert before["nodes.node"]["last_id"] > len(before["nodes.node"]["rows"])
    for moved in (production, embedded):
        after = tables_of(moved.folder / "backup")
        for model in before.keys() - {"provisioning.lock"}:
            untouched = [_parsed(row) for row in before[model]["rows"] if not _is_unfinished(row)]
            rows = {row["id"]: _parsed(row) for row in after[model]["rows"]}
            assert untouched == [rows[row["id"]] for row in untouched], model
            assert after[model]["last_id"] >= before[model]["last_id"], model
    assert actions(embedded).count("installation.restore") == 2


def _is_unfinished(row):
    return row.get("state") in ("queued", "pending")


def _parsed(row):
    """Drop the epoch, which a restore changes, and parse JSON, which each database formats differently."""
    return {
        name: json.loads(value) if str(value).startswith(("{", "[")) else value
        for name, value in row.items()
        if name != "epoch"
    }


@pytest.mark.slow
def test_unfinished_runs_fail_and_can_be_resumed(install, original, postgres):
    restored, backup = install(ENCRYPTION_KEYS=KEY, DATABASE_URL=postgres.new_database()), original.backup
    caught = restored.folder / "caught-in-a-step"
    for model, values in {
        "provisioning.run": {"state": "running", "finished_at": None},
        "provisioning.runstep": {"state": "running"},
        "provisioning.attempt": {"finished_at": None},
        "provisioning.logchunk": {"text": "SQLite can hold \0"},
        "nodes.node": {"facts": json.dumps({"nul": "\0", "not": "\\u0000"})},
    }.items():
        caught.write_bytes(pack(with_changes(backup, model, **values)))
        backup = caught
    assert "marked as failed: 5" in restored.command("restore", backup).stdout
    assert sql(restored, "SELECT * FROM provisioning_lock") == []
    assert sql(restored, "SELECT * FROM provisioning_attempt WHERE finished_at IS NULL") == []
    assert column(restored, "SELECT facts FROM nodes_node")[0] == {"nul": "\ufffd", "not": "\\u0000"}

    restored.serve()
    api = Api(restored.url, original.client.token)
    for run in map(api.get, (f"runs/{number}/" for number in range(1, 6))):
        assert run["state"] == "failed"
        assert "backup" in run["error"]
        assert "resume" in run["error"]
        assert {step["state"] for step in run["steps"]} <= {"failed"}
    api.steer(original.runs["single"], "resume")
    api.steer(original.runs["batch"], "resume")
    first_attempt(api, original.runs["single"])
    first_attempt(api, api.get(f"runs/{original.runs['batch']}/")["children"][0])
    api.add("nodes", name="new", address="127.0.0.1", credential="ops")
    assert column(restored, "SELECT id FROM nodes_node WHERE name = 'new'") == [6]  # 5 was deleted

    assert "Workers are running" in refusal(restored, "restore", "--replace", backup)
    assert api.get("nodes/new/")


@pytest.mark.parametrize("store", ["sqlite", "postgresql"])
@pytest.mark.slow
def test_replacing_is_asked_for_is_all_or_nothing_and_keeps_what_was_there(store, install, original, request):
    url = request.getfixturevalue("postgres").new_database() if store == "postgresql" else ""
    target = install(ENCRYPTION_KEYS=KEY, DATABASE_URL=url)
    target.command("restore", original.backup)
    sql(target, "UPDATE nodes_node SET name = 'renamed' WHERE name = 'a'")
    events, first = actions(target), _numbers_that_hosts_see(target)

    assert "--replace" in refusal(target, "restore", original.backup)
    dangling = target.folder / "dangling"
    dangling.write_bytes(pack(with_changes(original.backup, "provisioning.logchunk", attempt_id=999)))
    assert "Nothing was changed" in refusal(target, "restore", "--replace", dangling)
    assert "renamed" in column(target, "SELECT name FROM nodes_node")
    assert actions(target) == events

    saved = Path(target.command("restore", "--replace", original.backup).stdout.split()[-1])
    assert "renamed" not in column(target, "SELECT name FROM nodes_node")
    assert [row["action"] for row in tables_of(saved)["controlplane.auditevent"]["rows"]] == events
    # The same backup again must still get ahead of what followed the first restore.
    second = _numbers_that_hosts_see(target)
    assert all(later > earlier > 1_000_000 for earlier, later in zip(first, second, strict=True))


@pytest.mark.slow
def test_access_that_was_taken_away_does_not_come_back(install):
    target = install()
    target.command("add-user", "leaver", "--role", "admin")
    tokens = [target.command("token", user).stdout.strip() for user in ("admin", "admin", "leaver")]
    target.command("backup", backup := target.folder / "backup")
    sql(target, "UPDATE controlplane_apitoken SET revoked_at = '2026-01-01 00:00:00' WHERE id = 2")
    sql(target, "UPDATE controlplane_user SET is_active = 0 WHERE username = 'leaver'")
    target.command("restore", "--replace", backup)
    target.serve()
    assert [Api(target.url, token).request("GET", "me/").status_code for token in tokens] == [200, 401, 401]


@pytest.mark.slow
def test_a_token_revoked_while_the_restore_waits_for_its_lock_stays_revoked(install, original, postgres):
    target = install(ENCRYPTION_KEYS=KEY, DATABASE_URL=postgres.new_database())
    target.command("restore", original.backup)
    blocked = (
        "SELECT pid FROM pg_stat_activity WHERE datname = current_database() "
        "AND wait_event_type = 'Lock' AND query LIKE 'LOCK TABLE%'"
    )
    with connect(target) as database, database.transaction():
        database.execute("UPDATE controlplane_apitoken SET revoked_at = now()")
        restore = target.spawn("restore", "--replace", original.backup)
        wait_until(lambda: sql(target, blocked), "the restore to wait for its lock", timeout=60)
    assert restore.wait(120) == 0, target.output
    assert set(column(target, "SELECT revoked_at IS NOT NULL FROM controlplane_apitoken")) == {True}


def _numbers_that_hosts_see(installation):
    last_command = (
        "SELECT last_value FROM provisioning_command_id_seq"
        if installation.environment["NODEYARD_DATABASE_URL"]
        else "SELECT seq FROM sqlite_sequence WHERE name = 'provisioning_command'"
    )
    return column(installation, "SELECT min(epoch) FROM provisioning_run") + column(
        installation, last_command
    )


@pytest.mark.slow
def test_into_an_installation_that_has_been_started_with_a_key_of_its_own(install, original):
    target = install()
    target.command("token", "admin")
    assert "cannot decrypt this backup" in refusal(target, "restore", original.backup)
    (target.home / "encryption.key").write_text(KEY)
    assert "audit events, is saved in" in target.command("restore", original.backup).stdout
    target.command("token", "admin")


def _flip_a_byte(backup):
    content = bytearray(backup.read_bytes())
    content[-8] ^= 1  # in the checksum, so that every line still parses
    return content


def _with_header(backup, **changes):
    header, *rest = lines_of(backup)
    return pack([header | changes, *rest])


@pytest.mark.parametrize(
    ("spoil", "key", "said"),
    [
        (Path.read_bytes, "", "No encryption key is configured"),
        (lambda backup: backup.read_bytes()[:-100], KEY, "its end is missing"),
        (lambda backup: pack(lines_of(backup)[:-1]), KEY, "its end is missing"),
        (_flip_a_byte, KEY, "is damaged"),
        (lambda backup: b"notes\n", KEY, "is not a Nodeyard backup"),
        (lambda backup: _with_header(backup, nodeyard_backup=2), KEY, "newer release"),
        (lambda backup: _with_header(backup, migrations=[["nodes", "9999_later"]]), KEY, "newer release"),
    ],
    ids=["no-key", "cut", "no-end-mark", "flipped", "not-a-backup", "newer-format", "newer-schema"],
)
@pytest.mark.slow
def test_refusals_come_before_any_change(spoil, key, said, install, original):
    target = install(ENCRYPTION_KEYS=key)
    (target.folder / "backup").write_bytes(spoil(original.backup))
    assert said in refusal(target, "restore", target.folder / "backup")
    assert [path.name for path in target.home.iterdir()] == ["secret.key"]


@pytest.mark.slow
def test_a_backup_of_an_earlier_schema_is_migrated_forward(install, original, postgres):
    migrations = lines_of(original.backup)[0]["migrations"]
    key = FIXTURES[0].with_suffix(".key").read_text().strip()
    target = install(ENCRYPTION_KEYS=key, DATABASE_URL=postgres.new_database())
    target.command("restore", FIXTURES[0])
    assert sorted(map(list, sql(target, "SELECT app, name FROM django_migrations"))) == migrations


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
def test_a_backup_in_every_format_so_far_restores(fixture, install):
    key = fixture.with_suffix(".key").read_text().strip()
    target = install(ENCRYPTION_KEYS=key)
    target.command("restore", fixture)
    assert column(target, "SELECT name FROM nodes_node ORDER BY name") == ["a", "b", "c", "d"]
    assert (
        Fernet(key).decrypt(column(target, "SELECT password FROM nodes_credential")[0]).decode() == PASSWORD
    )
    assert set(column(target, "SELECT state FROM provisioning_run")) == {"cancelled", "failed"}


@pytest.mark.parametrize("store", ["sqlite", "postgresql"])
@pytest.mark.slow
def test_nodes_that_an_earlier_release_converted_keep_their_hub(store, install, request):
    where = {"DATABASE_URL": request.getfixturevalue("postgres").new_database()} if store != "sqlite" else {}
    target = install(ENCRYPTION_KEYS=FIXTURES[0].with_suffix(".key").read_text().strip(), **where)
    (target.folder / "backup").write_bytes(pack(with_changes(FIXTURES[0], "nodes.node", mode="edge")))
    target.command("restore", target.folder / "backup")
    hubs = sql(target, "SELECT DISTINCT hub_form, hub_identity, hub_clients, autonomy FROM nodes_node")
    assert hubs == [("service", "certificate", "all", "")]
