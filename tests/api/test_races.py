import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from provisioning.engine.models import Run

pytestmark = pytest.mark.django_db(transaction=True)
PROBE = {"workflow": "probe", "nodes": ["a"]}


def at_once(api, path, bodies, headers=None):
    barrier = threading.Barrier(len(bodies))

    def send(body):
        barrier.wait()
        try:
            return api.request("POST", path, body, headers)
        finally:
            connection.close()

    with ThreadPoolExecutor(len(bodies)) as pool:
        return sorted(pool.map(send, bodies), key=lambda response: response.status_code)


def test_of_twenty_callers_on_one_node_one_wins(fleet):
    winner, *losers = at_once(fleet, "runs/", [PROBE] * 20)
    assert (winner.status_code, winner.json()["id"]) == (202, Run.objects.get().pk)
    assert {(loser.status_code, loser.json()["run"]) for loser in losers} == {(409, winner.json()["id"])}


@pytest.mark.parametrize("plan", [False, True])
def test_twenty_callers_with_one_key_get_the_same_run(fleet, plan):
    answers = at_once(fleet, "runs/", [PROBE | {"plan": plan}] * 20, {"Idempotency-Key": "one"})
    assert {(answer.status_code, answer.json()["id"]) for answer in answers} == {(202, Run.objects.get().pk)}


def test_batches_that_name_their_nodes_in_other_orders_do_not_deadlock(fleet):
    answers = at_once(fleet, "runs/", [PROBE | {"nodes": list(order)} for order in ("abc", "cba", "bca") * 3])
    assert [answer.status_code for answer in answers] == [202] + [409] * 8


def test_a_name_is_given_once(api):
    winner, *losers = at_once(api, "clusters/", [{"name": "east"}] * 10)
    assert winner.status_code == 201
    assert {loser.json()["field"] for loser in losers} == {"name"}
