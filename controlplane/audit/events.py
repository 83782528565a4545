from collections.abc import Mapping

from django.db import models

from controlplane.accounts.actor import Actor
from controlplane.audit.models import AuditEvent
from controlplane.encryption import EncryptedTextField


def record(
    actor: Actor,
    action: str,
    target: models.Model,
    *,
    before: Mapping[str, object] | None = None,
    after: Mapping[str, object] | None = None,
) -> None:
    """Write one event. Call it inside the transaction that makes the change."""
    AuditEvent.objects.create(
        actor=actor.name,
        source=actor.source,
        request_id=actor.request_id,
        action=action,
        target_type=target._meta.model_name or "",
        target_id=target.pk,
        target=str(target),
        before=before or {},
        after=after or {},
    )


def auditable(instance: models.Model, fields: Mapping[str, object]) -> dict[str, object]:
    """Field values as an event may hold them: relations by name, and secrets only as set or not."""
    shown = dict(fields)
    for name, value in fields.items():
        if isinstance(instance._meta.get_field(name), EncryptedTextField):
            shown[name] = "(secret)" if value else ""
        elif isinstance(value, models.Model):
            shown[name] = str(value)
    return shown
