"""Triggers and subscriptions in Chromium. Snippets are run as the page shows them."""

import json
import os
import subprocess

import pytest
import requests
import yaml
from playwright.sync_api import expect

from nodes.models import Cluster, Credential, Node
from provisioning.engine.models import Run
from provisioning.notifications import actions as subscriptions
from provisioning.notifications import sending
from provisioning.triggers import actions as triggers
from provisioning.webhooks.models import Format, Subscription, Trigger
from tests.api.client import end, key_pair
from tests.browser import samples
from tests.support.receiver import Receiver

KEY = key_pair()[1]


@pytest.fixture
def add_trigger(visitor, settings):
    settings.NODEYARD_URL = visitor.url
    credential = Credential.objects.create(name="ops", username="ops", private_key=key_pair()[0])

    def add(kind, **fields):
        usual = {"workflow": "probe", "credential": credential, "networks": ["127.0.0.0/24"]}
        return triggers.create(Trigger, usual | {"name": kind, "format": kind} | fields, actor=samples.SHELL)

    return add


def run_snippet(visitor, name, secret=""):
    """`secret` is what the page asks its reader to fill in."""
    text = visitor.page.locator("#snippet").inner_text()
    if text.startswith("#cloud-config"):
        url = yaml.safe_load(text)["phone_home"]["url"].replace("SECRET", secret or "SECRET")
        return requests.post(url, {"hostname": name, "pub_key_ed25519": KEY}, timeout=30).json()
    given = {"NODE_NAME": name, "NODE_ADDRESS": "127.0.0.1", "HOST_KEY": KEY, "SECRET": secret}
    done = subprocess.run(
        ["sh", "-c", text], env=given | {"PATH": os.environ["PATH"]}, capture_output=True, check=True
    )
    return json.loads(done.stdout)


@pytest.mark.slow
def test_every_snippet_works_as_shown(visitor, add_trigger):
    for kind in Format.values:
        secret = add_trigger(kind).secret
        visitor.go(f"/triggers/{kind}/")
        assert secret not in visitor.page.content()
        answers = {f"{kind}-1": run_snippet(visitor, f"{kind}-1", secret)}

        visitor.follow("Rotate the secret")
        visitor.press("Rotate the secret")
        answers[f"{kind}-2"] = run_snippet(visitor, f"{kind}-2")

        if kind in (Format.JSON, Format.CLOUD_INIT):
            visitor.follow("Done")
            visitor.follow("Single-use URL")
            visitor.press("Create a single-use URL")
            answers[f"{kind}-3"] = run_snippet(visitor, f"{kind}-3")
        for name, answer in answers.items():
            assert answer.get("verdict") == "accepted", answer
            node = Run.objects.get(pk=answer["run"]).node
            assert (node.name, node.address, node.host_key) == (name, "127.0.0.1", KEY)


def test_replaying_a_reset_leads_to_a_plan_that_needs_the_nodes_name(visitor, add_trigger):
    cluster = Cluster.objects.create(name="prod", endpoint="127.0.0.1:1", version="v1.33.4")
    trigger = add_trigger("json", workflow="reset", cluster=cluster)
    route = {"address": "127.0.0.1", "credential": trigger.credential, "host_key": KEY}
    Node.objects.create(name="web1", kubernetes_name="web1", cluster=cluster, state="plain", **route)
    visitor.go("/triggers/json/")
    end(run_snippet(visitor, "web1", trigger.secret)["run"])

    visitor.go("/triggers/json/")
    visitor.press("Replay")
    end((plan := Run.objects.get(plan=True)).pk)
    assert visitor.page.url.endswith(f"/runs/{plan.pk}/")
    expect(visitor.field("Type web1 to confirm")).to_be_visible(timeout=20_000)
    assert Run.objects.filter(plan=False).count() == 1
    visitor.fill({"Type web1 to confirm": "web1"})
    visitor.press("Start reset")
    assert Run.objects.get(from_plan=plan).workflow == "reset"


def test_a_subscriptions_page_follows_a_test_notification(visitor):
    with Receiver() as target:
        fields = {"name": "chat", "url": target.url, "allow_local": True}
        subscription = subscriptions.create(Subscription, fields, actor=samples.SHELL)
        visitor.go("/subscriptions/chat/")
        visitor.press("Send a test")
        expect(visitor.page.locator("#live .state")).to_have_text("waiting")
        sending.send_due(subscription.pk)
        expect(visitor.page.locator("#live .state")).to_have_text("succeeded", timeout=20_000)
