"""Finds machines by ID, IP address, MAC address, state or selector."""

from django.db.models import F, Q, QuerySet, TextField, Value
from django.db.models.functions import Cast, StrIndex
from django.db.models.lookups import Exact

from controlplane.errors import Refusal
from nodes import selectors
from nodes.hardware import addresses, facts
from nodes.hardware.models import DISCOVERED, Address, Hardware, Origin

SELECTORS = ("id", "ip", "mac")
HAS_NO_IP = Q(Exact(StrIndex(Cast("interfaces", TextField()), Value('"ip":')), 0))
AVAILABLE = Q(claimed=False, taken_by="", deleted_upstream_at=None)
PENDING = Q(HAS_NO_IP, origin=Origin.MIRRORED, labels__has_key=DISCOVERED)
STATES = {
    "pending": AVAILABLE & PENDING,
    "free": AVAILABLE & ~PENDING & Q(pushed_edition=F("edition")),
    "claimed": Q(claimed=True, installed_at=None),
    "installed": Q(claimed=True, installed_at__isnull=False),
    "taken": ~Q(taken_by=""),
}


def matching(machines: QuerySet[Hardware], **given: str) -> QuerySet[Hardware]:
    """Return the machines that match all of `id`, `ip` and `mac`. Raise if these contradict each other."""
    tests = {name: _test(name, text) for name, text in given.items() if text}
    found = machines.filter(*tests.values())
    if len(tests) > 1 and not found.exists():
        for name, test in tests.items():
            if other := machines.filter(test).first():
                rest = " and ".join(f"this {one}" for one in tests if one != name)
                cause = (
                    "The selectors contradict each other: "
                    f"this {name} belongs to {other}, but {rest} does not."
                )
                raise Refusal(cause, "Use only the selector that you are sure of.", field=name)
    return found


def parse_selector(selector: str) -> list[selectors.Requirement | selectors.Comparison]:
    rules = selectors.parse(selector)
    for rule in rules:
        if rule.key.startswith(facts.PREFIX) and rule.key.removeprefix(facts.PREFIX) not in facts.KEYS:
            known = ", ".join(facts.PREFIX + key for key in facts.KEYS)
            raise Refusal(
                f"There is no fact named {rule.key:.80}.", f"Use one of: {known}.", field="selector"
            )
    return rules


def selected(machines: QuerySet[Hardware], selector: str) -> QuerySet[Hardware]:
    """Return the machines whose labels and facts match a selector."""
    rules = parse_selector(selector)
    candidates = Hardware.objects.only("labels", "facts").iterator()
    return machines.filter(
        pk__in=[one.pk for one in candidates if selectors.all_hold(rules, one.selectable_labels)]
    )


def search(machines: QuerySet[Hardware], text: str) -> QuerySet[Hardware]:
    return machines.filter(Q(name__icontains=text) | _has(addresses.ip(text)) | _test("id", text))


def _test(name: str, text: str) -> Q:
    if name == "id" and text.isprintable():
        # By convention, an instance ID is a MAC address.
        return Q(instance_id=text) | Q(uid=text) | Q(agent_id=text) | _has(addresses.mac(text))
    if value := addresses.mac(text) if name == "mac" else addresses.ip(text):
        return _has(value)
    examples = {
        "mac": "a MAC address such as 3c:ec:ef:4c:4f:54",
        "ip": "an IP address such as 192.0.2.7",
        "id": "an instance ID, an agent ID or a UID",
    }
    raise Refusal(f"{text!r:.80} is not a valid {name}.", f"Use {examples[name]}.", field=name)


def _has(value: str) -> Q:
    return Q(pk__in=Address.objects.filter(value=value).values("hardware"))
