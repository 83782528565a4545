"""The database itself refuses to change an audit event, whatever goes round the model.

SQLite has no guard against deleting: it lacks TRUNCATE, so Django empties a test database with DELETE.
It also drops a table's triggers when a migration rebuilds the table; such a migration must add this one again.
"""

from typing import Any

from django.db import migrations

ADD = {
    "sqlite": [
        """CREATE TRIGGER audit_events_stay BEFORE UPDATE ON controlplane_auditevent
        BEGIN SELECT RAISE(ABORT, 'Audit events cannot be changed or deleted.'); END""",
    ],
    "postgresql": [
        """CREATE OR REPLACE FUNCTION audit_events_stay() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN RAISE integrity_constraint_violation USING MESSAGE = 'Audit events cannot be changed or deleted.'; END $$""",
        """CREATE TRIGGER audit_events_stay BEFORE UPDATE OR DELETE ON controlplane_auditevent
        FOR EACH ROW EXECUTE FUNCTION audit_events_stay()""",
    ],
}
REMOVE = {
    "sqlite": "DROP TRIGGER IF EXISTS audit_events_stay",
    "postgresql": "DROP FUNCTION audit_events_stay CASCADE",
}


def add(apps: Any, schema_editor: Any) -> None:
    for statement in ADD[schema_editor.connection.vendor]:
        schema_editor.execute(statement, params=None)


def remove(apps: Any, schema_editor: Any) -> None:
    schema_editor.execute(REMOVE[schema_editor.connection.vendor])


class Migration(migrations.Migration):
    dependencies = [("controlplane", "0001_initial")]
    operations = [migrations.RunPython(add, remove)]
