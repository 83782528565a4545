"""Requests that schemathesis makes from the OpenAPI schema get only answers that it describes."""

import pytest
import schemathesis
from django.core.wsgi import get_wsgi_application
from django.db import connections, transaction
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.api.client import LocalApi
from tests.browser import samples
from tests.browser.site import ITEMS, Site

NAMES = ITEMS | {"users": "bob", "snapshots": "prod-1", "tinkerbell-workflows": "w1"}
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]


@pytest.fixture
def site(db, settings, monkeypatch, tmp_path):
    settings.NODEYARD_TOKEN_RATE = 0
    settings.NODEYARD_SNAPSHOT_URL = str(tmp_path)
    monkeypatch.setattr(
        connections["default"], "close_if_unusable_or_obsolete", lambda: None
    )  # in a transaction
    return Site(samples.inventory())


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("examples", [3, pytest.param(60, marks=pytest.mark.slow)])
def test_no_request_breaks_the_server_or_the_schema(site, examples):
    api = LocalApi.as_new_user("alice", "admin")
    schema = schemathesis.openapi.from_dict(api.get("schema/"))
    schema.app, failures, answered = get_wsgi_application(), {}, set()
    ids = site.ids | {
        "runs": site.ids["run"],
        "deliveries": site.ids["delivery"],
        "tokens": site.ids["token"],
    }

    def attempt(case, *, on_what_exists):
        if on_what_exists and case.path_parameters and case.path.startswith("/api/"):
            kind = case.path.split("/")[3]
            case.path_parameters = {
                key: (NAMES if key == "name" else ids)[kind] for key in case.path_parameters
            }
        with transaction.atomic():
            response = case.call(headers={"Authorization": f"Bearer {api.token}"})
            transaction.set_rollback(True)
        answered.add((case.operation.label, response.status_code < 300))
        try:
            case.validate_response(response, checks=CHECKS)
        except BaseExceptionGroup as found:
            failures[case.operation.label] = str(found.exceptions[0])[:600], case.query, str(case.body)[:300]

    operations = [one.ok() for one in schema.get_all_operations()]
    for operation in operations:
        modes = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]

        @settings(
            max_examples=examples,
            derandomize=True,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        )
        @given(st.one_of(modes), st.sampled_from([True, True, False]))
        def explore(case, on_what_exists):
            attempt(case, on_what_exists=on_what_exists)

        explore()
    assert failures == {}, "\n".join(map(str, failures.items()))
    assert sum(has_succeeded for _, has_succeeded in answered) > len(operations) / 2
