"""Every workflow is taken from the page that offers it through its plan, a start, a failure and a resume."""

import pytest

from provisioning.workflows import WORKFLOWS
from tests.offers.journeys import JOURNEYS
from tests.offers.operator import Operator


@pytest.mark.parametrize(("journey", "workflows"), JOURNEYS)
def test_what_a_page_offers_works(journey, workflows, lab, request):
    operator = Operator()
    journey(operator, request.getfixturevalue)
    assert operator.taken == workflows


def test_no_workflow_is_missing():
    # Other tests register workflows of their own.
    products = {name for name, one in WORKFLOWS.items() if not type(one).__module__.startswith("tests.")}
    assert {name for journey in JOURNEYS for name in journey.values[1]} == products
