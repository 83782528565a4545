"""The evidence that an etcd member is down. `tests/overview` freezes a real member."""

from itertools import count
from types import SimpleNamespace

import pytest

from provisioning.remote import waiting
from provisioning.remote.etcd import Peers
from provisioning.steps.etcd import leader_contact
from provisioning.steps.etcd.leader_contact import DISCONNECTED, SILENT, lost_members


class Leader:
    """Counts one more byte from each sending member at every reading."""

    def __init__(self, sending, connected="bc", is_leader=True):
        self.sending, self.connected, self.is_leader = sending, connected, is_leader
        self.received, self.readings = {"b": 0, "c": 0}, 0
        self.access = SimpleNamespace(client=self, earlier_peers={})

    def peers(self, endpoint):
        self.readings += 1
        self.received = {name: size + (name in self.sending) for name, size in self.received.items()}
        return Peers(self.is_leader, set(self.connected), self.received)

    def lost(self):
        return lost_members(self.access, "a", {"c"})


@pytest.fixture(autouse=True)
def fast_clock(monkeypatch):
    clock = SimpleNamespace(monotonic=count(step=waiting.POLL_SECONDS).__next__, sleep=lambda _: None)
    monkeypatch.setattr(leader_contact, "time", clock)


@pytest.mark.parametrize(
    ("leader", "lost"),
    [
        pytest.param({"sending": "bc"}, {}, id="only unreachable from here"),
        pytest.param({"sending": "b", "connected": "b"}, {"c": DISCONNECTED}, id="disconnected"),
        pytest.param({"sending": "b"}, {"c": SILENT}, id="silent, but counted as connected"),
        pytest.param({"sending": "b", "is_leader": False}, {}, id="the leader has become a follower"),
        pytest.param({"sending": "b", "connected": ""}, {}, id="no metrics of peers"),
    ],
)
def test_a_member_is_down_only_if_the_leader_has_lost_it(leader, lost):
    assert Leader(**leader).lost() == lost


def test_a_run_waits_for_silence_once_and_notices_a_member_that_returns():
    leader = Leader(sending="bc")
    assert leader.lost() == {}
    leader.sending = "b"
    assert leader.lost() == {"c": SILENT}

    leader.readings = 0
    assert (leader.lost(), leader.readings) == ({"c": SILENT}, 1)

    leader.sending = "bc"
    assert leader.lost() == {}
