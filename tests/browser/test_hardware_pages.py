"""Hardware and webhooks, as a person sets them up."""

import requests
from playwright.sync_api import expect

from nodes.hardware.models import Hardware, Template
from provisioning.engine.models import Run
from provisioning.webhooks.models import Subscription
from tests.api.client import end
from tests.api.tinkerbell import kubeconfig
from tests.browser import hardware_samples

TEMPLATE = "tasks:\n  - name: <b>&</b>\n"


def test_from_a_stack_to_the_plan_of_a_provision(visitor, inventory, settings):
    settings.NODEYARD_URL = "https://nodeyard.invalid"
    visitor.follow("Stacks")
    visitor.follow("Add a stack")
    visitor.fill({"Name": "dc", "Kubeconfig": kubeconfig(user={"exec": {"command": "sh"}})})
    visitor.press("Save")
    expect(visitor.page.locator("p.error")).to_contain_text("would run a program")
    visitor.fill({"Kubeconfig": kubeconfig()})
    visitor.press("Save")

    visitor.follow("Templates")
    visitor.follow("Add a template")
    visitor.fill({"Name": "mine", "Data": TEMPLATE})
    visitor.press("Save")
    visitor.follow("Edit")
    expect(visitor.field("Data")).to_have_value(TEMPLATE)
    visitor.fill({"Data": f"{TEMPLATE}# more\n"})
    visitor.press("Save")
    assert Template.objects.get().data == f"{TEMPLATE}# more\n"

    visitor.follow("Hardware")
    visitor.follow("Add a machine")
    interface = "mac=5254.00AB.0001 ip=127.5.0.1/24 name_servers=127.5.0.53,127.5.0.54"
    visitor.fill({"Name": "m1", "Interfaces": interface, "Disks": "/dev/sda"})
    visitor.press("Save")
    before = Hardware.objects.get().interfaces
    visitor.follow("Edit")
    visitor.fill({"Labels": "rack=a1"})
    visitor.press("Save")
    assert Hardware.objects.values_list("interfaces", "labels", "uefi").get() == (
        before,
        {"rack": "a1"},
        True,
    )

    visitor.go("/hardware/?q=52-54-00-ab-00-01")
    visitor.page.get_by_label("Select m1").check()
    visitor.press("Provision")
    visitor.field("Template").select_option("mine")
    visitor.field("Mode").select_option("edge")
    visitor.press("Make the plan")
    run = Run.objects.get()
    assert (run.plan, run.subject, run.cluster.name) == (True, "m1", "prod")
    assert (run.params["template"], run.params["mode"], run.params["packages"]) == (
        "mine",
        "edge",
        ["containerd"],
    )
    end(run.pk)
    visitor.go(f"/runs/{run.pk}/")
    visitor.fill({"Type m1 to confirm": "m1"})
    visitor.press("Start provision")
    visitor.follow("m1")
    expect(visitor.page.get_by_text("Busy with")).to_be_visible()


def test_a_triggers_secret_is_shown_once_and_a_delivery_is_replayed(visitor, inventory, settings):
    settings.NODEYARD_URL = visitor.url
    visitor.follow("Triggers")
    visitor.follow("Add a trigger")
    visitor.fill({"Name": "racks", "Networks": "127.6.0.0/24", "Params": '{"mode": "edge"}'})
    visitor.field("Format").select_option("json")
    visitor.field("Cluster").select_option(label="prod")
    visitor.press("Save")
    url, secret = (visitor.page.locator(one).inner_text() for one in ("#url", "#secret"))
    call = {"json": {"name": "new", "address": "127.5.0.9"}, "headers": {"Authorization": f"Bearer {secret}"}}
    assert requests.post(url, **call, timeout=10).status_code == 403

    visitor.follow("Done")
    assert secret not in visitor.page.content()
    expect(visitor.page.get_by_text("127.5.0.9 is outside the trigger's networks")).to_be_visible()
    visitor.follow("Edit")
    visitor.fill({"Networks": "127.5.0.0/24"})
    visitor.press("Save")
    visitor.press("Replay")
    expect(visitor.page.locator("h1")).to_contain_text("Join new")
    assert Run.objects.get().params["mode"] == "edge"

    visitor.go("/triggers/racks/")
    visitor.follow("Rotate the secret")
    visitor.fill({"Overlap, in hours": "0"})
    visitor.press("Rotate the secret")
    assert visitor.page.locator("#secret").inner_text() != secret
    assert requests.post(url, **call, timeout=10).status_code == 401


def test_a_subscription_keeps_its_url_when_it_is_edited(visitor):
    visitor.follow("Subscriptions")
    visitor.follow("Add a subscription")
    visitor.fill({"Name": "chat", "URL": "https://hooks.invalid/a"})
    visitor.press("Save")
    visitor.follow("Done")
    visitor.follow("Edit")
    visitor.fill({"Events": "run.failed"})
    visitor.press("Save")
    visitor.press("Send a test")
    expect(visitor.page.get_by_text("sent a test notification to chat")).to_be_visible()
    assert Subscription.objects.values_list("url", "events").get() == (
        "https://hooks.invalid/a",
        ["run.failed"],
    )


def test_a_discovered_machine_is_accepted_with_its_install_disk(visitor, inventory):
    hardware_samples.fill(inventory, text="x")
    visitor.go("/hardware/?state=pending")
    visitor.follow("discovered")
    expect(visitor.page.get_by_role("link", name="Provision")).to_have_count(0)
    visitor.follow("Accept")
    visitor.fill({"Name": "m7", "IP address": "127.5.0.1/24"})
    visitor.field("Install disk").select_option("serial=x-boot")
    visitor.press("Accept")
    expect(visitor.page.locator("p.error")).to_contain_text("m1 also has 127.5.0.1")
    visitor.fill({"IP address": "127.5.0.7/24", "Name servers": "127.5.0.53, 127.5.0.54"})
    visitor.press("Accept")

    machine = Hardware.objects.get(name="m7")
    assert (machine.install_disk, machine.uefi, machine.origin) == ("serial=x-boot", True, "entered")
    assert machine.boot_interface["name_servers"] == ["127.5.0.53", "127.5.0.54"]
    expect(visitor.page.get_by_role("link", name="Wipe")).to_be_visible()
