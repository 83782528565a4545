from datetime import timedelta

import pytest
from django.utils import timezone

from controlplane.errors import Conflict, Refusal
from nodes.models import Node
from provisioning.engine.hosts import Hosts
from provisioning.engine.models import Lock
from provisioning.errors import Failure, Unreachable
from provisioning.runs import actions, ended_runs
from provisioning.runs.plan_summary import summarize
from provisioning.tasks import work_on_run
from provisioning.workflows.base.request import RunRequest
from tests.engine import toy
from tests.engine.toy import ACTOR, THINGS, let_time_pass, start, work_once, work_until_idle


def let_go(parent):
    """Give the parent a turn, and say which nodes may now be worked on."""
    let_time_pass()
    work_on_run(parent.pk)
    return [child.subject for child in parent.children.filter(held=False, finished_at=None).order_by("id")]


def work_on(parent, node):
    work_on_run(parent.children.get(subject=node).pk)


def states(parent):
    return {child.subject: child.state for child in parent.children.all()}


@pytest.fixture
def offline(monkeypatch):
    """The names of nodes that do not answer."""
    names, check = set(), toy.Thing.check

    def check_if_online(self, ctx):
        if ctx.node.name in names:
            raise Unreachable("No answer.", "Switch it on.")
        return check(self, ctx)

    monkeypatch.setattr(toy.Thing, "check", check_if_online)
    monkeypatch.setattr(Hosts, "is_unreachable", lambda _, node: node.name in names)
    return names


def test_the_first_node_goes_alone_and_then_as_many_as_allowed(world):
    parent = start(*"abcd", parallelism=2, first="c")
    assert let_go(parent) == let_go(parent) == ["c"]
    work_on(parent, "c")
    assert let_go(parent) == ["a", "b"]
    work_on(parent, "b")
    assert let_go(parent) == ["a", "d"]
    work_until_idle(parent)
    assert (parent.state, parent.changed) == ("succeeded", True)


def test_nothing_else_starts_if_the_first_node_fails(world):
    world.blocked.add(("c", "first"))
    work_until_idle(parent := start(*"abcd", first="c"))
    assert (parent.state, world.history, Lock.objects.count()) == ("failed", [], 0)
    assert parent.children.get(subject="a").notes == ["Not started, because c had to succeed first."]


def test_the_failure_limit_stops_it_and_a_resume_repeats_only_what_did_not_succeed(world):
    for node in "bc":
        world.mishaps[node, "first"] = [Failure("It broke.", "Mend it.")]
    work_until_idle(parent := start(*"abcd", parallelism=1, max_failures=2))
    assert states(parent) == {"a": "succeeded", "b": "failed", "c": "failed", "d": "cancelled"}
    assert parent.error.startswith("2 of 4 nodes failed: b, c.")

    actions.resume(parent, actor=ACTOR)
    work_until_idle(parent)
    assert (parent.state, parent.error, parent.notes) == ("succeeded", None, [])
    assert [child.epoch for child in parent.children.order_by("id")] == [1, 2, 2, 1]


def test_resuming_one_child_brings_its_parent_up_to_date(world):
    world.mishaps["b", "first"] = [Failure("It broke.", "Mend it.")]
    work_until_idle(parent := start("a", "b"))
    actions.resume(parent.children.get(subject="b"), actor=ACTOR)
    work_until_idle(parent)
    assert parent.state == "succeeded"


def test_a_pool_has_its_own_limit(world):
    Node.objects.filter(name__in="abc").update(pool="shop")
    parent = start(*"abcd", per_pool=1)
    assert let_go(parent) == ["a", "d"]
    work_on(parent, "a")
    assert let_go(parent) == ["b", "d"]


def test_a_paused_batch_starts_no_more(world):
    parent = start(*"abc", parallelism=1)
    let_go(parent)
    actions.pause(parent, actor=ACTOR)
    work_on(parent, "a")
    assert (let_go(parent), world.of("a")) == ([], set(THINGS))
    actions.resume(parent, actor=ACTOR)
    assert let_go(parent) == ["b"]


def test_nothing_starts_before_its_time_not_even_after_a_pause(world, django_capture_on_commit_callbacks):
    later = timezone.now() + timedelta(hours=1)
    parent, single = start("a", "b", start_at=later), start("c", start_at=later)
    actions.pause(parent, actor=ACTOR)
    actions.resume(parent, actor=ACTOR)
    with django_capture_on_commit_callbacks(execute=True):
        actions.cancel(parent.children.get(subject="b"), actor=ACTOR)
    for run in (parent, single, *parent.children.all()):
        work_on_run(run.pk)
    assert (world.history, let_go(parent)) == ([], ["a"])
    assert single.waiting_for.startswith("its start time, ")


def test_an_offline_node_gives_up_its_place_and_is_done_when_it_returns(world, offline):
    offline.add("a")
    parent = start(*"abc", parallelism=1, max_failures=1, defer_until=timezone.now() + timedelta(hours=1))
    for _ in range(12):
        let_time_pass()
        work_once()
    assert states(parent) == {"a": "waiting", "b": "succeeded", "c": "succeeded"}
    offline.clear()
    work_until_idle(parent)
    assert (parent.state, world.of("a")) == ("succeeded", set(THINGS))


def test_a_node_that_is_still_offline_at_the_deadline_does_not_count_as_failed(world, offline):
    offline.add("a")
    work_until_idle(parent := start("a", "b", max_failures=1, defer_until=timezone.now()))
    assert (parent.state, states(parent)) == ("succeeded", {"a": "cancelled", "b": "succeeded"})
    assert parent.notes == ["Skipped, because they were offline: a. Resume the batch once they are back."]

    offline.clear()
    actions.resume(parent, actor=ACTOR)
    work_until_idle(parent)
    assert (parent.notes, world.of("a")) == ([], set(THINGS))


def test_a_cancel_reaches_every_child(world):
    parent = start(*"abc", parallelism=1)
    let_go(parent)
    world.mishaps["a", "token"] = [lambda ctx: actions.cancel(parent, actor=ACTOR)]
    work_until_idle(parent)
    assert (parent.state, set(states(parent).values()), world.things) == (
        "cancelled",
        {"cancelled"},
        {("a", "first")},
    )


def test_a_paused_batch_is_cancelled_even_as_a_node_is_being_deferred(world):
    parent = start("a", "b", parallelism=1)
    let_go(parent)
    actions.pause(parent, actor=ACTOR)
    parent.children.filter(subject="a").update(epoch=1)
    actions.cancel(parent, actor=ACTOR)
    parent.children.filter(subject="a").update(held=True)  # as its worker parks it a moment later
    work_until_idle(parent)
    assert parent.state == "cancelled"


def test_locks_are_taken_all_or_none(world):
    single = start("c")
    with pytest.raises(Conflict, match=f"c is busy with run {single.pk}"):
        start(*"abcd")
    assert Lock.objects.count() == 1


def test_a_selectors_batch_is_planned_applied_and_rolled_back(world):
    Node.objects.filter(name__in="bd").update(labels={"rack": "a1"})
    work_until_idle(plan := start(selector="rack=a1", plan=True, parallelism=1))
    parent = actions.start(RunRequest(from_plan=plan.pk), actor=ACTOR)
    assert let_go(parent) == ["b"]
    work_until_idle(parent)
    assert {node for node, _ in world.things} == {"b", "d"}

    work_until_idle(rollback := actions.rollback(parent, actor=ACTOR))
    assert (rollback.state, world.things) == ("succeeded", set())


def test_by_default_a_batch_stops_at_its_first_failure_but_its_plan_finds_them_all(world):
    world.blocked |= {("a", "first"), ("c", "first")}
    work_until_idle(plan := start(*"abc", parallelism=1, plan=True))
    assert states(plan) == {"a": "failed", "b": "succeeded", "c": "failed"}
    work_until_idle(parent := start(*"abc", parallelism=1))
    assert (states(parent), world.history) == ({"a": "failed", "b": "cancelled", "c": "cancelled"}, [])
    work_until_idle(parent := start(*"abc", parallelism=1, max_failures=3))
    assert states(parent) == states(plan)


def test_a_plan_defers_an_offline_node_and_can_be_started(world, offline):
    offline.add("b")
    work_until_idle(plan := start("a", "b", plan=True))
    assert (
        summarize(plan).text
        == "Plan: 5 changes on 1 node, none destructive. 1 node is offline, and deferred."
    )
    work_until_idle(parent := actions.start(RunRequest(from_plan=plan.pk), actor=ACTOR))
    assert (parent.state, parent.notes) == (
        "succeeded",
        ["Skipped, because they were offline: b. Resume the batch once they are back."],
    )
    offline.clear()
    actions.resume(parent, actor=ACTOR)
    work_until_idle(parent)
    assert world.of("a") == world.of("b") == set(THINGS)


def test_a_plan_fails_if_no_node_answers_or_the_first_does_not(world, offline):
    offline |= {"a", "b"}
    work_until_idle(none := start("a", "b", plan=True), first := start("a", "c", plan=True, first="a"))
    assert (none.error.startswith("None of the nodes is reachable"), first.state) == (True, "failed")


def test_a_resume_passes_over_a_node_that_was_deleted_or_that_a_later_run_has_done(world):
    for node in "abc":
        world.mishaps[node, "second"] = [Failure("It broke.", "Mend it.")]
    work_until_idle(parent := start(*"abc"))
    Node.objects.filter(name="a").delete()
    work_until_idle(start("b"))
    actions.resume(parent, actor=ACTOR)
    work_until_idle(parent)
    assert (parent.state, world.of("c")) == ("succeeded", set(THINGS))
    assert parent.notes == [
        "Skipped, because they were deleted from the inventory: a.",
        "Skipped, because a later run changed them: b.",
    ]
    assert not ended_runs.can_resume(parent)


@pytest.mark.parametrize("field", ["start_at", "defer_until"])
def test_a_time_in_the_past_is_refused(world, field):
    with pytest.raises(Refusal, match="is in the past") as refused:
        start("a", "b", **{field: timezone.now() - timedelta(hours=19)})
    assert (refused.value.field, Lock.objects.count()) == (field, 0)
