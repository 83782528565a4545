"""Runs on a lab host, with what must hold of them."""

from tests.support import witness
from tests.support.api import changed_steps, step


def plan_run_repeat(api, cluster, host, workflow, /, **request):
    """The plan changes nothing and names every change, and a second run finds nothing to do."""
    before, node = witness.disk(host), cluster.get("node", host.name)
    plan = api.run(workflow, host.name, plan=True, **request)
    assert plan["changed"]
    assert witness.disk(host) == before
    after = cluster.get("node", host.name)
    assert (after and (after["spec"], after["metadata"]["labels"])) == (
        node and (node["spec"], node["metadata"]["labels"])
    )

    run = api.run(workflow, from_plan=plan["id"])
    assert run["changed"]
    assert {step(plan, name)["verdict"] for name in changed_steps(run)} == {"needed"}

    before = witness.disk(host)
    assert not api.run(workflow, host.name, **request)["changed"]
    assert witness.disk(host) == before
    return plan, run


def refused(yard, host, name=None, workflow="join", **request):
    before = witness.disk(host)
    run = yard.api.run(workflow, name or host.name, cluster="lab", state="failed", **request)
    assert not run["changed"]
    assert witness.disk(host) == before
    assert all(problem["remedy"] for problem in run["problems"])
    return run
