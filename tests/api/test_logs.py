import base64
import itertools
import random
import zlib

import pytest

from provisioning.engine.models import LogChunk, Run, RunStep
from provisioning.runs import run_log
from tests.api.client import end
from tests.engine.toy import add_nodes


def write(run_id, text, **fields):
    attempt, _ = RunStep.objects.filter(run=run_id).first().attempts.get_or_create(number=1)
    return LogChunk.objects.create(run_id=run_id, attempt=attempt, text=text, **fields)


def read(api, run_id, page=None):
    page = api.get(f"runs/{run_id}/logs/?after={page['cursor'] if page else ''}")
    return page, [chunk["text"] for chunk in page["results"]]


def test_a_cursor_gives_only_what_is_new(fleet):
    run = fleet.start("probe", "a")
    write(run, "one")
    write(fleet.start("probe", "b"), "another run's")
    page, texts = read(fleet, run)
    assert texts == ["one"]
    assert page["results"][0].items() >= {"run": run, "node": "a", "step": "probe", "attempt": 1}.items()

    page, texts = read(fleet, run, page)
    assert texts == []
    assert page["next"].endswith(f"/runs/{run}/logs/?after={page['cursor']}")

    write(run, "two")
    end(run)
    page, texts = read(fleet, run, page)
    assert (texts, page["next"]) == (["two"], None)


def test_a_parents_log_misses_no_chunk_that_was_committed_late(fleet):
    parent = fleet.start("probe", "a", "b")
    a, b = fleet.get(f"runs/{parent}/")["children"]
    Run.objects.filter(parent=parent).update(state="running")
    write(b, "early", id=2000)
    page, _ = read(fleet, parent)
    write(a, "late", id=1000)
    assert read(fleet, parent, page)[1] == ["late"]


def test_a_long_log_comes_in_pages_with_no_gap_and_no_repeat(fleet, monkeypatch):
    monkeypatch.setattr(run_log, "CHUNKS_PER_PAGE", 4)
    parent = fleet.start("probe", "a", "b", "c")
    children = fleet.get(f"runs/{parent}/")["children"]
    for number in range(5):
        for child in children:
            write(child, str(number))
    end(parent)

    chunks, following = [], f"/api/v1/runs/{parent}/logs/"
    while following:
        page = fleet.get(following.partition("/api/v1/")[2])
        chunks, following = chunks + page["results"], page["next"]
    for child in children:
        assert "".join(chunk["text"] for chunk in chunks if chunk["run"] == child) == "01234"


@pytest.mark.parametrize("seed", range(5))
def test_chunks_committed_in_any_order_are_each_read_once(fleet, monkeypatch, seed):
    monkeypatch.setattr(run_log, "CHUNKS_PER_PAGE", 2)
    dice, ids, parent = random.Random(seed), itertools.count(10**6), fleet.start("probe", "a", "b", "c")
    batch = Run.objects.get(pk=parent)
    written = {child.pk: [] for child in batch.children.all()}
    seen, uncommitted, page = {child: [] for child in written}, {}, run_log.read(batch)

    def read_on():
        following = run_log.read(batch, page.cursor)
        for chunk in following.chunks:
            seen[chunk.run_id].append(chunk.pk)
        return following

    for _ in range(120):
        child, move = dice.choice(list(written)), dice.random()
        if move < 0.2:
            page = read_on()
        elif child in uncommitted:
            written[child].append(write(child, "text", id=uncommitted.pop(child)).pk)
        elif move < 0.5:
            Run.objects.filter(pk=child).update(state="waiting")
        else:
            Run.objects.filter(pk=child).update(state="running")
            uncommitted[child] = next(ids)
    while (page := read_on()).has_more:
        pass
    assert seen == written


def test_a_cursor_does_not_grow_with_the_runs_that_have_ended(fleet):
    add_nodes(*(names := [f"n{number}" for number in range(60)]))
    parent = fleet.start("probe", *names)
    for child in fleet.get(f"runs/{parent}/")["children"]:
        write(child, "text")
    page, texts = read(fleet, parent)
    assert (len(texts), len(page["cursor"]) < 40) == (60, True)


def packed(text):
    return base64.urlsafe_b64encode(zlib.compress(text)).decode()


@pytest.mark.parametrize(
    "cursor",
    ["1", "%00", "%C3%A9", *map(packed, [b"[]", b'{"1": 1e999}', b'{"1": {}}', b"[" * 10**6])],
    ids=len,
)
def test_what_is_not_a_cursor_is_refused(fleet, cursor):
    assert (
        fleet.refused(400, "GET", f"runs/{fleet.start('probe', 'a')}/logs/?after={cursor}")["field"]
        == "after"
    )
