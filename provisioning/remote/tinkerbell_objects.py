"""Reading Tinkerbell objects in both schemas: tink up to v0.12, and tinkerbell from v0.17."""

import re
from dataclasses import dataclass

from provisioning.remote.documents import dig
from provisioning.remote.kube import Object

OWNER_NAME = "v1alpha1.tinkerbell.org/ownerName"  # Cluster API claims only Hardware without this label
OWNER_NAMESPACE = "v1alpha1.tinkerbell.org/ownerNamespace"
OWNER_LABELS = (OWNER_NAME, OWNER_NAMESPACE)
PROVISIONED = "v1alpha1.tinkerbell.org/provisioned"
ATTRIBUTES = "tinkerbell.org/agent-attributes"  # Tinkerbell writes this annotation only while it is absent
DISABLED = "tinkerbell.org/disabled"
FINALIZERS = {
    "infrastructure.cluster.x-k8s.io/tinkerbellmachine",
    "tinkerbellmachine.infrastructure.cluster.x-k8s.io",
}
ENDED = ("SUCCESS", "FAILED", "TIMEOUT")
# Only these parts of a rendering error are shown. The rest may quote the template, including its secrets.
SAFE_IN_A_RENDERING_ERROR = re.compile(
    r'template not found|hardware not found|map has no entry for key "\w{1,40}"'
    r'|function "\w{1,40}" not defined|index out of range|reference denied|line \d{1,6}\b'
)


def name_of(found: Object) -> str:
    return str(found["metadata"]["name"])


def label(found: Object | None, key: str) -> str:
    return dig(found, "metadata", "labels", key) or ""


def condition(found: Object | None, kind: str) -> Object:
    return next((one for one in dig(found, "status", "conditions") or () if one.get("type") == kind), {})


def is_true(found: Object | None, kind: str) -> bool:
    return condition(found, kind).get("status") == "True"


def other_owner(hardware: Object, own_name: str) -> str:
    """Return who or what prevents Nodeyard from using this Hardware, or "" if nothing does."""
    metadata, owner = hardware["metadata"], label(hardware, OWNER_NAME)
    annotations = metadata.get("annotations") or {}
    if owner != own_name and OWNER_NAME in (metadata.get("labels") or {}):
        return f"{label(hardware, OWNER_NAMESPACE)}/{owner}".strip("/") or "an owner without a name"
    if FINALIZERS & set(metadata.get("finalizers") or ()) or PROVISIONED in annotations:
        return "Cluster API"
    if metadata.get("deletionTimestamp"):
        return "a deletion that is under way"
    return f"the annotation {DISABLED}" if DISABLED in annotations and owner != own_name else ""


def interfaces_of(hardware: Object) -> list[Object]:
    return dig(hardware, "spec", "interfaces") or []


def bmc_of(hardware: Object | None) -> str:
    """Return the name of the Machine object that describes this Hardware's BMC."""
    return dig(hardware, "spec", "bmcRef", "name") or ""


def user_data_of(hardware: Object | None) -> str:
    return dig(hardware, "spec", "userData") or ""


def may_netboot(hardware: Object) -> bool:
    return any(dig(one, "netboot", "allowPXE") for one in interfaces_of(hardware))


def bmc_problem(machine: Object | None) -> str:
    if machine is None:
        return "The BMC's Machine object does not exist in the stack."
    contactable = condition(machine, "Contactable")
    return (
        (contactable.get("message") or "Tinkerbell cannot contact the BMC.")
        if contactable.get("status") == "False"
        else ""
    )


def workers_of(workflow: Object) -> set[str]:
    return {task.get("agentID") or task.get("worker") for task in dig(workflow, "status", "tasks") or ()}


@dataclass(frozen=True)
class Action:
    name: str
    state: str


@dataclass(frozen=True)
class Progress:
    """The state of a Tinkerbell Workflow. An unknown state counts as unfinished."""

    state: str
    actions: tuple[Action, ...]
    rendering_problem: str = ""

    @classmethod
    def of(cls, workflow: Object) -> "Progress":
        status = workflow.get("status") or {}
        actions = tuple(
            Action(action.get("name", ""), _state(action.get("state") or action.get("status")) or "PENDING")
            for task in status.get("tasks") or ()
            for action in task.get("actions") or ()
        )
        rendering, problem = condition(workflow, "TemplateRenderedSuccess"), ""
        flags = (status.get("templateRendering"), status.get("templateRending"))
        if not status.get("state") and (rendering.get("status") == "False" or "failed" in flags):
            clues = dict.fromkeys(SAFE_IN_A_RENDERING_ERROR.findall(rendering.get("message", "")))
            problem = "; ".join(list(clues)[:3]) or "see the Workflow's conditions"
        return cls(_state(status.get("state")), actions, problem)

    @property
    def done(self) -> int:
        return sum(action.state == "SUCCESS" for action in self.actions)

    @property
    def current(self) -> Action | None:
        return next((action for action in self.actions if action.state != "SUCCESS"), None)

    @property
    def has_succeeded(self) -> bool:
        return self.state in ("POST", "SUCCESS")

    @property
    def has_begun(self) -> bool:
        is_past_pending = self.state in ("RUNNING", "POST", "SUCCESS")
        return is_past_pending or any(action.state != "PENDING" for action in self.actions)

    @property
    def may_have_installed(self) -> bool:
        is_at_its_end = self.has_begun and self.done >= len(self.actions) - 1
        return is_at_its_end or (self.done > 0 and self.state == "RUNNING")

    @property
    def may_have_rebooted(self) -> bool:
        """Return whether the last action may have booted the new system, which stops the agent's reports."""
        return self.done == len(self.actions) - 1 and self.actions[-1].state in ("RUNNING", "TIMEOUT")


def _state(text: str | None) -> str:
    return (text or "").removeprefix("STATE_")
