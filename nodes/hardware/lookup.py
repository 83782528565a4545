"""Finding a machine by what others know it by."""

from django.db.models import Q, QuerySet

from controlplane.errors import Refusal
from nodes.hardware import addresses
from nodes.hardware.models import Address, Hardware

SELECTORS = ("id", "ip", "mac")


def matching(machines: QuerySet[Hardware], **given: str) -> QuerySet[Hardware]:
    """Those that fit all of `id`, `ip` and `mac`. If each fits only another machine, that is an error."""
    tests = {name: _test(name, text) for name, text in given.items() if text}
    found = machines.filter(*tests.values())
    if len(tests) > 1 and not found.exists():
        for name, test in tests.items():
            if other := machines.filter(test).first():
                rest = " and ".join(f"this {one}" for one in tests if one != name)
                cause = f"The selectors contradict each other: this {name} is {other}'s, but {rest} is not."
                raise Refusal(cause, "Give only the one that you are sure of.", field=name)
    return found


def searched(machines: QuerySet[Hardware], text: str) -> QuerySet[Hardware]:
    return machines.filter(Q(name__icontains=text) | _has(addresses.ip(text)) | _test("id", text))


def _test(name: str, text: str) -> Q:
    if name == "id" and text.isprintable():
        # By convention an instance id is a MAC.
        return Q(instance_id=text) | Q(uid=text) | Q(agent_id=text) | _has(addresses.mac(text))
    if value := addresses.mac(text) if name == "mac" else addresses.ip(text):
        return _has(value)
    examples = {"mac": "3c:ec:ef:4c:4f:54", "ip": "192.0.2.7", "id": "an instance id, an agent id or a uid"}
    raise Refusal(f"{text!r:.80} is no {name}.", f"Give one like {examples[name]}.", field=name)


def _has(value: str) -> Q:
    return Q(pk__in=Address.objects.filter(value=value).values("hardware"))
