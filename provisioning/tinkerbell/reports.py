"""Reports of the installer program. Tinkerbell itself tells a run only whether an action has succeeded."""

from typing import Annotated, Literal

from django.db import transaction
from pydantic import AfterValidator, BaseModel, Field, ValidationError

from controlplane.accounts.models import digest
from controlplane.errors import Refusal, Unauthenticated
from nodes.hardware.facts import MAX_DISKS, DiskFacts
from provisioning.engine import lifecycle
from provisioning.engine.models import UNFINISHED, Run
from provisioning.tinkerbell.models import InstallerReport

Line = Annotated[str, AfterValidator(lambda text: "".join(filter(str.isprintable, text))[:2000])]


class Report(BaseModel):
    disks: list[DiskFacts] | None = Field(None, max_length=MAX_DISKS)
    firmware: Literal["", "UEFI", "BIOS"] = ""
    installed_on: Line = ""
    erased: dict[Line, Literal["quick", "full"]] = Field({}, max_length=MAX_DISKS)  # by the disk's identity
    notes: list[Line] = Field([], max_length=2 * MAX_DISKS)
    cause: Line = ""  # why an action failed
    remedy: Line = ""


def url(nodeyard_url: str, secret: str) -> str:
    return f"{nodeyard_url}/call/{secret}/report/"


def expect(run: Run, secret: str) -> None:
    InstallerReport.objects.update_or_create(run=run, defaults={"digest": digest(secret)})


def of(run: Run) -> Report:
    contents = InstallerReport.objects.filter(run=run).values_list("content", flat=True)
    return Report.model_validate(contents.first() or {})


def receive(secret: str, body: bytes) -> None:
    """Add to the report of an unfinished run. Sending the same body again changes nothing."""
    rows = InstallerReport.objects.filter(digest=digest(secret), run__state__in=UNFINISHED)
    if not rows.exists():  # checked first, so that a stranger cannot take the database's write lock
        raise Unauthenticated("This token is unknown, or its run has ended.", "Start a new run.")
    with transaction.atomic():
        for row in rows.select_for_update(of=["self"]):
            row.content = _merged(Report.model_validate(row.content), body).model_dump()
            row.save(update_fields=["content"])
            lifecycle.wake(row.run_id)


def _merged(earlier: Report, body: bytes) -> Report:
    try:
        new = Report.model_validate_json(body)
        added = {"erased": earlier.erased | new.erased, "notes": [*dict.fromkeys(earlier.notes + new.notes)]}
        return Report.model_validate(earlier.model_dump() | new.model_dump(exclude_unset=True) | added)
    except ValidationError:
        raise Refusal(
            "The report is invalid.", "Only Nodeyard's installer program should call this URL."
        ) from None
