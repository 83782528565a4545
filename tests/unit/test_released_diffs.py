"""Drift that 939fd92 accepted is stored only as text. Today's wording must not matter to it."""

from provisioning.engine.changes import Change
from provisioning.engine.released_diffs import mentions
from provisioning.steps.base.changes import set_metadata

MISSING_TAINT = (
    "The taint gpu=a:NoExecute is missing, and would evict pods from w1. "
    "Move its pods away first, or accept that it is gone.\n"
)


def problem(step, about=None):
    return Change("blocked", step, about, says="Any other words.")


def test_a_problem_is_recognised_however_it_is_worded_today():
    assert mentions("w1 is no longer joined to prod. Run `reset`, then `join`.\n", problem("register"))
    taint = {"key": "gpu", "value": "a", "effect": "NoExecute"}
    assert mentions(MISSING_TAINT, problem("labels-and-taints", taint))


def test_another_difference_of_the_same_step_is_not_that_problem():
    assert not mentions("The Node w1 has been deleted. Restart the kubelet.\n", problem("register"))
    assert not mentions("+label gpu=a\n", problem("labels-and-taints", {"key": "gpu", "effect": "NoExecute"}))
    assert not mentions(MISSING_TAINT, problem("labels-and-taints", {"key": "ssd", "effect": "NoExecute"}))


def test_a_label_shows_its_current_value_and_still_matches_a_diff_without_it():
    change = set_metadata("label", "rack", "b2", "oops")
    assert str(change) == "+label rack=b2 (currently oops)\n"
    assert (mentions("+label rack=b2\n", change), mentions("+label rack=c3\n", change)) == (True, False)
