"""Steps with nothing to do are stored late, and together."""

from django.db import connection
from django.test.utils import CaptureQueriesContext

from provisioning.engine.models import Attempt, RunStep
from provisioning.runs import actions
from tests.engine.toy import ACTOR, Idle, Thing, work_once, work_until_idle


def test_each_has_its_attempt_and_its_line_in_order(with_steps, world):
    run = with_steps(Idle("a"), Idle("b", warning="Mind it."), Idle("c"), Thing(world, "d"), Idle("e"))
    work_until_idle(run)
    assert list(run.log.values_list("attempt__step__name", "text")) == [
        ("a", "Nothing to do.\n"),
        ("b", "Nothing to do. Mind it.\n"),
        ("c", "Nothing to do.\n"),
        ("d", "Applied d.\n"),
        ("d", "Done, and checked.\n"),
        ("e", "Nothing to do.\n"),
    ]
    assert list(run.steps.values_list("verdict", flat=True)) == ["done", "done", "done", "needed", "done"]
    assert {step.state for step in run.steps.all()} == {"succeeded"}
    assert [one.finished_at >= one.started_at for one in Attempt.objects.all()] == [True] * 5


def test_more_of_them_cost_no_more_queries(with_steps):
    def queries_of(count):
        with_steps(*(Idle(f"step-{number}") for number in range(count)))
        with CaptureQueriesContext(connection) as queries:
            work_once()
        return len(queries)

    assert queries_of(2) == queries_of(40)


def test_a_step_that_waits_is_shown_as_running(with_steps):
    shown = []

    def wait(ctx):
        ctx.lease.before_wait()
        shown.extend(RunStep.objects.values_list("state", flat=True))

    work_until_idle(with_steps(Idle("a"), Idle("b", wait), Idle("c")))
    assert shown == ["succeeded", "running", "pending"]


def test_a_cancel_among_them_prevents_the_next_change(with_steps, world):
    run = with_steps(Idle("a", lambda ctx: actions.cancel(ctx.run, actor=ACTOR)), Thing(world, "b"))
    work_until_idle(run)
    assert (run.state, run.changed, world.history) == ("cancelled", False, [])


def test_steps_that_read_before_they_find_nothing_to_do_take_one_transaction_each(with_steps):
    def renewals_of(count):
        run = with_steps(*(Idle(f"step-{n}", lambda ctx: ctx.lease.before_wait()) for n in range(count)))
        with CaptureQueriesContext(connection) as queries:
            work_once()
        assert list(run.log.values_list("text", flat=True)) == ["Nothing to do.\n"] * count
        assert not Attempt.objects.filter(finished_at=None).exists()
        return sum("SET lease_until" in query["sql"] for query in queries)

    assert renewals_of(12) - renewals_of(2) == 10
