from datetime import UTC, datetime
from enum import StrEnum

import pydantic
from playwright.sync_api import expect

from provisioning.engine.models import Run
from provisioning.pages import diffs, schema_fields
from provisioning.runs.run_log import CHUNKS_PER_PAGE
from tests.browser import samples

JOIN = "/runs/new/?workflow=join"


def test_a_form_makes_a_plan_and_the_plan_makes_the_run(signed_in, inventory):
    typed = {"nodes": "web1", "cluster": "prod", "params.mode": "edge", "params.labels": "row=2"}
    signed_in.post(JOIN, typed | {"params.timeout": "60", "params.pool": ""})
    plan = Run.objects.get(plan=True)
    assert plan.params["labels"] == {"rack": "a1", "row": "2"}
    assert (plan.params["mode"], plan.params["timeout"], plan.requested_by) == ("edge", 60, "alice")
    assert "Start join" not in signed_in.get(f"/runs/{plan.pk}/").text
    assert signed_in.post(f"/runs/{plan.pk}/start/").status_code == 409

    samples.end(plan)
    assert "Start join" in signed_in.get(f"/runs/{plan.pk}/").text
    signed_in.post(f"/runs/{plan.pk}/start/", {"start_at": "2099-01-02T03:04"})
    run = Run.objects.get(plan=False)
    assert (run.from_plan, run.params) == (plan, plan.params)
    assert run.wake_at == datetime(2099, 1, 2, 3, 4, tzinfo=UTC)
    assert "web1 is busy with run" in signed_in.post(f"/runs/{plan.pk}/start/").text
    assert signed_in.get(f"{JOIN}&like={plan.pk}").context["form"]["params.mode"].value() == "edge"


def test_a_refused_parameter_is_shown_at_its_field(signed_in, inventory):
    response = signed_in.post(JOIN, {"nodes": "web1", "cluster": "prod", "params.node_ip": "here"})
    assert "is not an IP address" in response.context["form"].errors["params.node_ip"][0]
    assert 'value="here"' in response.text
    assert '<details class="fold" open>' in response.text
    assert not Run.objects.exists()


def test_any_schema_becomes_fields_that_give_its_types():
    class Speed(StrEnum):
        SLOW = "slow"

    class Params(pydantic.BaseModel):
        speed: Speed
        copies: int | None = None
        share: float = 0.5
        ports: list[int] = []

    fields = schema_fields.fields_for(Params.model_json_schema())
    typed = {"speed": "slow", "copies": "3", "share": "0.25", "ports": "[22]"}
    read = {name: field.clean(typed[name]) for name, field in fields.items()}
    assert read == {"speed": "slow", "copies": 3, "share": 0.25, "ports": [22]}
    assert [name for name, field in fields.items() if field.required] == ["speed"]


def test_only_real_removals_are_coloured_as_such():
    diff = "--- /f\n+++ /f\n@@ -1,2 +1,2 @@\n same\n--- old\n+new\n- name: yaml\n-label a\n"
    kinds = ["file", "file", "hunk", "", "removed", "added", "", "removed"]
    assert [kind for kind, _ in diffs.lines(diff)] == kinds


def test_a_poll_sends_only_what_is_new(signed_in, inventory):
    run = samples.start("join", "web1")
    attempt = samples.begin_step(run, "kubeadm-join")
    samples.log(attempt, "old line\n")
    poll = signed_in.get(f"/runs/{run.pk}/").context["live"].poll_url
    samples.log(attempt, "new line\n")
    update = signed_in.get(poll).text
    assert "new line" in update
    assert "old line" not in update
    assert "run-actions" not in update
    assert signed_in.get(f"/runs/{run.pk}/updates/?after=nonsense").status_code == 400


def test_a_live_log_grows_without_disturbing_its_reader(visitor, inventory):
    run, page = samples.start("join", "web1"), visitor.page
    visitor.go(f"/runs/{run.pk}/")
    expect(page.locator("#run-summary")).to_contain_text("Waiting for a worker, but none is running")
    visitor.unfold(run.steps.first().title)

    attempt = samples.begin_step(run, "kubeadm-join")
    lines = [f"line {n}\n" for n in range(CHUNKS_PER_PAGE + 20)]
    samples.log(attempt, *lines)
    log = page.locator("#step-kubeadm-join .log").first
    expect(log).to_contain_text(lines[-1])
    expect(log).to_be_visible()
    assert log.evaluate("log => log.scrollHeight - log.scrollTop - log.clientHeight") < 2

    log.evaluate("log => { log.scrollTop = 100; }")
    samples.log(attempt, "\n  " + samples.HOSTILE)
    expect(log).to_contain_text(samples.HOSTILE)
    assert log.text_content() == "".join(lines) + "\n  " + samples.HOSTILE
    assert log.evaluate("log => log.scrollTop") == 100
    expect(page.locator(".step").first).to_have_attribute("open", "")

    visitor.unfold(attempt.step.title)
    samples.log(samples.begin_step(run, "kubeadm-join"), "second try\n")
    expect(page.locator("#step-kubeadm-join .log").nth(1)).to_have_text("second try")
    expect(log).to_be_hidden()

    samples.fail(run, "kubeadm-join", "The kubelet did not start.", "Read its journal.")
    visitor.watch_to_the_end("failed")
    expect(page.get_by_text("Read its journal.")).to_be_visible()
    visitor.press("Resume")
    expect(visitor.run_state).to_have_text("queued")


def test_a_rollback_says_what_it_will_undo(signed_in, inventory):
    run = samples.start("join", "web1")
    samples.begin_step(run, "record", state="succeeded", changed=True, outputs={"cluster": None})
    assert "Roll back" not in signed_in.get(f"/runs/{run.pk}/").text
    samples.fail(run, "kubeadm-join")
    assert "Roll back" in signed_in.get(f"/runs/{run.pk}/").text
    shown = signed_in.post(f"/runs/{run.pk}/rollback/", follow=True).text
    assert run.steps.get(name="record").title in shown
    assert run.rollbacks.get().plan
    assert "There is nothing to cancel" in signed_in.post(f"/runs/{run.pk}/cancel/", follow=True).text


def test_selected_nodes_become_a_batch_that_can_be_steered(visitor, inventory):
    page = visitor.page
    visitor.follow("Nodes")
    expect(page.get_by_role("button", name="Probe")).to_be_disabled()
    page.get_by_label("Select all nodes").press("Space")
    visitor.press("Probe")
    visitor.unfold("Batch")
    visitor.fill({"Nodes at a time": "1", "First node": "web2", "Failure limit": "1"})
    visitor.press("Start probe")
    batch = Run.objects.get(parent=None)
    assert batch.batch == {
        "first_alone": False,
        "in_turn": 0,
        "parallelism": 1,
        "first": inventory.nodes[1].pk,
        "max_failures": 1,
        "per_pool": None,
        "pool_by_pool": False,
    }

    samples.end(batch.children.get(subject="web2"))
    expect(page.get_by_role("row", name="web2")).to_contain_text("succeeded")
    visitor.press("Pause")
    assert Run.objects.get(pk=batch.pk).paused
    visitor.press("Resume")
    visitor.press("Cancel")
    visitor.follow("web1")
    expect(visitor.run_state).to_have_text("cancelled")


def test_the_list_says_how_to_find_a_run_inside_a_batch(signed_in, inventory):
    assert "No runs." in signed_in.get("/runs/").text
    batch = samples.start("probe", "web1", "web2")
    samples.end(batch.children.get(subject="web2"))
    assert "Only the filter Node finds the runs inside a batch." in signed_in.get("/runs/?q=web2").text
    assert len(signed_in.get("/runs/?node=web2").context["page"]) == 1
    assert "1 of 2 succeeded" in signed_in.get(f"/runs/{batch.pk}/").text
