from dataclasses import replace
from datetime import UTC, datetime
from itertools import product

import pytest

from provisioning.remote.etcd import Member, Status
from provisioning.steps.etcd.health import Health
from provisioning.steps.etcd.quorum import MemberChange
from provisioning.steps.maintenance.disruption import quorum_problems

STATUS = Status("", "0", "v3.5.16", 0, 1, [], datetime.now(UTC))


def etcd(states):
    """A letter for each member: healthy, dead, silent, corrupt, without a leader, or a learner."""
    members = [Member(str(n), f"m{n}", [f"https://h{n}:2380"], [], s == "l") for n, s in enumerate(states)]
    odd = {"c": {"alarms": ["CORRUPT"]}, "w": {"leader_id": ""}}
    statuses = {
        str(n): replace(STATUS, member_id=str(n), **odd.get(state, {}))
        for n, state in enumerate(states)
        if state not in "ds"
    }
    return Health(members, statuses, {}, down={str(n): "Stopped." for n, s in enumerate(states) if s == "d"})


def causes(states, leaving=None, **change):
    now = etcd(states)
    member = None if leaving is None else now.members[leaving]
    return " ".join(problem.cause for problem in MemberChange(member, **change).refusals(now))


@pytest.mark.parametrize(
    ("states", "text"),
    [
        ("h", "1 of 1 voting members healthy, 1 needed: tolerates 0 failures"),
        ("hhhl", "3 of 3 voting members healthy, 2 needed: tolerates 1 failure"),
        ("hhhh", "4 of 4 voting members healthy, 3 needed: tolerates 1 failure"),
        ("hhhhh", "5 of 5 voting members healthy, 3 needed: tolerates 2 failures"),
        ("hcw", "1 of 3 voting members healthy, 2 needed: no quorum"),
        ("hss", "1 of 3 voting members healthy, 2 unknown, 2 needed: quorum unknown"),
        ("hhs", "2 of 3 voting members healthy, 1 unknown, 2 needed: has a quorum"),
        ("hhhhs", "4 of 5 voting members healthy, 1 unknown, 3 needed: tolerates at least 1 failure"),
    ],
)
def test_how_many_failures_it_can_take(states, text):
    assert str(etcd(states).quorum) == text


def test_a_removal_is_allowed_exactly_if_a_healthy_majority_is_there_before_and_after():
    def has_majority(states):
        return 2 * states.count("h") > len(states.replace("l", ""))

    for size in range(1, 6):
        for states, leaving in product(map("".join, product("hdsl", repeat=size)), range(size)):
            is_safe = has_majority(states) and has_majority(states[:leaving] + states[leaving + 1 :])
            assert (causes(states, leaving) == "") == is_safe, (states, leaving)


@pytest.mark.parametrize(
    ("states", "change", "cause"),
    [
        ("hhd", {}, "m2 (2) is not healthy, so no member can be added"),
        ("hhs", {}, "m2 (2) is unknown"),
        ("wss", {}, "Too few etcd members respond"),
        ("hhhl", {}, "already has the learner"),
        ("hdd", {"leaving": 1}, "has lost its quorum"),
        ("hhhdd", {"leaving": 3}, "m4 (4) is not healthy"),
        ("h", {"leaving": 0}, "last member"),
    ],
)
def test_what_keeps_a_new_member_out(states, change, cause):
    assert cause in causes(states, joining=True, **change)


def test_a_restore_is_suggested_only_if_the_quorum_is_lost_whatever_the_silent_members_say():
    for states in ("".join(one) for size in range(1, 6) for one in product("hdsw", repeat=size)):
        said = " ".join(map(str, MemberChange(joining=True).refusals(etcd(states))))
        is_lost = 2 * (states.count("h") + states.count("s")) <= len(states)
        assert ("restore" in said, "has lost" in said) == (is_lost, is_lost), states


@pytest.mark.parametrize(
    ("states", "cause"),
    [
        ("hhh", ""),
        ("hh", ""),
        ("hhhhd", ""),
        ("hhd", "would lose its quorum. The etcd member m2 (2) is not healthy. Stopped."),
        ("hhs", "might lose its quorum. The health of the etcd member m2 (2) is unknown."),
    ],
)
def test_downtime_is_refused_without_calling_an_unknown_member_unhealthy(states, cause):
    now = etcd(states)
    found = [problem.cause for problem in quorum_problems(now, now.members[0])]
    assert [cause in one for one in found] == ([True] if cause else [])


def test_a_dead_member_and_the_only_one_can_be_replaced():
    assert causes("hhd", 2, joining=True) == causes("h", 0, joining=True, joins_first=True) == ""
