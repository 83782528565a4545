"""What a run has read is kept only while it cannot have become outdated by the run's own doing."""

from itertools import count

import pytest

from provisioning.engine.context import Context
from provisioning.engine.step import Wait
from tests.engine.toy import Idle, Thing, work_until_idle


class Reader:
    def __init__(self):
        self.reads, self.seen = count(1), []

    def read(self, ctx):
        return next(self.reads)


def test_a_read_is_repeated_after_a_change_and_after_a_wait(with_steps, world):
    reader, waits = Reader(), [Wait("a moment", 5, "")]

    def look(ctx):
        reader.seen.append(ctx.until_next_change(reader.read))

    def look_and_wait(ctx):
        look(ctx)
        if waits:
            raise waits.pop()

    work_until_idle(with_steps(Idle("a", look), Idle("b", look), Thing(world, "c"), Idle("d", look_and_wait)))
    assert reader.seen == [1, 1, 2, 3]


@pytest.fixture
def facts_without_a_host(monkeypatch):
    def facts(ctx):
        if ctx.node.pk not in ctx._fresh:
            ctx._fresh.add(ctx.node.pk)
            ctx.latest = object()
        return ctx.latest

    monkeypatch.setattr(Context, "facts", property(facts))


def test_only_a_current_read_outlasts_a_command_that_leaves_it_alone(with_steps, facts_without_a_host):
    kept, other = Reader(), Reader()

    def look(ctx):
        kept.seen.append((ctx.with_facts(kept.read), ctx.with_facts(other.read)))

    def command(ctx):
        with ctx.leaving_alone(kept.read):
            ctx.forget_facts()

    doings = (look, command, look, Context.forget_facts, command, look)
    work_until_idle(with_steps(*(Idle(f"step-{n}", doing) for n, doing in enumerate(doings))))
    assert kept.seen == [(1, 1), (1, 2), (2, 3)]
