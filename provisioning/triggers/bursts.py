"""Stores the requests of new machines that call one trigger at the same time, in one transaction.

Requests take turns anyway, because each needs the write lock. When a whole rack calls, those that have queued
up share one turn, and one statement for each table. A request that needs any other answer than a new node and
its run is left to `receiving`, which handles it alone.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from typing import Any

from django.db import IntegrityError, transaction

from controlplane.accounts.actor import Actor
from controlplane.errors import Refusal
from controlplane.write_lock import take_write_lock
from nodes import actions as inventory
from nodes.models import Node
from provisioning.runs import actions
from provisioning.triggers import formats, triggering
from provisioning.triggers.formats import Call
from provisioning.webhooks.models import Delivery, Trigger, Verdict


@dataclass(eq=False)
class Arrival:
    delivery: Delivery  # not saved
    call: Call
    actor: Actor
    has_had_turn: bool = False
    accepted: Delivery | None = None


class _Queue:
    """The thread that finds nobody at work does the work of all that wait."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: list[Arrival] = []
        self._is_busy = False

    def await_turn(self, trigger: Trigger, arrival: Arrival) -> None:
        with self._changed:
            self._waiting.append(arrival)
            self._changed.wait_for(lambda: arrival.has_had_turn or not self._is_busy)
            if arrival.has_had_turn:
                return
            burst, self._waiting, self._is_busy = self._waiting, [], True
        try:
            accept_new_machines(trigger.pk, burst)
        finally:
            with self._changed:
                for one in burst:
                    one.has_had_turn = True
                self._is_busy = False
                self._changed.notify_all()


_queues: dict[int, _Queue] = defaultdict(_Queue)


def accept_if_new(trigger: Trigger, arrival: Arrival) -> Delivery | None:
    """Return the stored delivery, or None if nothing has been stored for this verified request."""
    if trigger.workflow in triggering.ADDS_NODES:
        _queues[trigger.pk].await_turn(trigger, arrival)
    return arrival.accepted


def accept_new_machines(trigger_id: int, burst: list[Arrival]) -> None:
    try:
        with transaction.atomic():
            take_write_lock()
            able = Trigger.objects.filter(enabled=True, workflow__in=triggering.ADDS_NODES)
            trigger = able.select_related("credential").filter(pk=trigger_id).first()
            accepted = _store(trigger, dict(_new_machines(trigger, burst))) if trigger else {}
    except (Refusal, IntegrityError):
        return  # handled alone, only the request that is at fault fails
    for arrival, delivery in accepted.items():
        arrival.accepted = delivery


def _new_machines(trigger: Trigger, burst: list[Arrival]) -> Iterator[tuple[Arrival, dict[str, Any]]]:
    """Yield each request whose node name and idempotency key are both new, with the fields of its node."""
    candidates = {}
    for arrival in burst:
        with suppress(Refusal):
            machine = formats.read(arrival.delivery.format, arrival.call)
            if not triggering.why_ignored(trigger, machine):
                candidates[arrival] = triggering.new_node_fields(trigger, machine)
    same_name = Node.objects.filter(name__in=[fields["name"] for fields in candidates.values()])
    same_key = trigger.deliveries.filter(key__in=[arrival.delivery.key for arrival in candidates])
    names, keys = set(same_name.values_list("name", flat=True)), set(same_key.values_list("key", flat=True))
    for arrival, fields in candidates.items():
        if fields["name"] not in names and arrival.delivery.key not in keys:
            names.add(fields["name"])
            keys.add(arrival.delivery.key)
            yield arrival, fields


def _store(trigger: Trigger, machines: dict[Arrival, dict[str, Any]]) -> dict[Arrival, Delivery]:
    if not machines:
        return {}
    inventory.create_nodes([(fields, arrival.actor) for arrival, fields in machines.items()])
    actors = {fields["name"]: arrival.actor for arrival, fields in machines.items()}
    runs = actions.start_each(triggering.request_of(trigger), actors)
    deliveries = {arrival: copy(arrival.delivery) for arrival in machines}  # the transaction may still fail
    for delivery, run in zip(deliveries.values(), runs, strict=True):
        delivery.verdict, delivery.status = Verdict.ACCEPTED, 202
        delivery.run, delivery.subject = run, run.subject
    Delivery.objects.bulk_create(deliveries.values())
    return deliveries
