import pytest

from controlplane.errors import Refusal
from nodes import selectors

NODES = {
    "a": {"rack": "a1", "zone": "east"},
    "b": {"rack": "b2", "zone": "west", "example.com/retired": ""},
    "c": {},
}


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ("rack=a1", "a"),
        (" rack == a1 ", "a"),
        ("rack!=a1", "bc"),
        ("rack", "ab"),
        ("!example.com/retired", "ac"),
        ("example.com/retired=", "b"),
        ("zone in (east, west)", "ab"),
        ("zone notin (east)", "bc"),
        ("rack,zone in (east,west),!example.com/retired,rack notin (x,y)", "a"),
        ("rack=a1,rack=b2", ""),
    ],
)
def test_a_selector_picks_what_kubernetes_would(selector, expected):
    requirements = selectors.parse(selector)
    picked = [name for name, labels in NODES.items() if all(one.holds(labels) for one in requirements)]
    assert picked == list(expected)


@pytest.mark.parametrize(
    "selector", ["", " ", ",", "a,", "=b", "a=b=c", "a b", "a in ()", "a in (b", "!a=b", "*"]
)
def test_a_broken_selector_is_refused(selector):
    with pytest.raises(Refusal) as caught:
        selectors.parse(selector)
    assert caught.value.field == "selector"
