"""A stack and webhooks to show, with hostile text wherever a stack or a caller could put it."""

from django.utils import timezone

from nodes.hardware import actions, facts
from nodes.hardware.models import DISCOVERED, Hardware, Stack, Template
from provisioning.notifications import actions as subscriptions
from provisioning.triggers import actions as triggers
from provisioning.webhooks.models import Subscription, Trigger
from tests.api.tinkerbell import kubeconfig
from tests.browser.samples import HOSTILE, PASSWORD, SHELL
from tests.hardware.stand_in_machine import Machine


def add(module, model, name, **fields):
    return module.create(model, {"name": name, **fields}, actor=SHELL)


def machine(number, **fields):
    interfaces = [{"mac": f"52:54:00:ab:00:{number:02x}", "ip": f"127.5.0.{number}/24"}]
    return add(actions, Hardware, f"m{number}", interfaces=interfaces, disks=["/dev/sda"], **fields)


def fill(inventory, text=HOSTILE):
    urls = {"image_url": "http://127.0.0.1:1/os.raw", "metadata_url": "http://127.0.0.1:1"}
    stack = add(actions, Stack, "dc", kubeconfig=kubeconfig(user={"token": PASSWORD}), **urls)
    machine(1, bmc_address="127.0.0.1", bmc_username="root", bmc_password=PASSWORD)
    add(actions, Template, "mine", data=text)
    Template.objects.create(name="theirs", stack=stack, upstream_name="theirs", data=PASSWORD)
    seen = dict.fromkeys(("taken_by", "bmc_problem", "instance_id", "hostname"), text)
    Hardware.objects.create(name="theirs", stack=stack, upstream_name="theirs", disks=[text], **seen)
    described = Machine(text, "52:54:00:cc:00:01")
    found = {
        "agent_id": described.agent_id,
        "interfaces": [{"mac": described.agent_id}],
        "labels": {DISCOVERED: "true"},
    }
    found["facts"] = facts.of_agent(described.attributes).model_dump()
    Hardware.objects.create(name="discovered", stack=stack, upstream_name="discovered", **found)
    Hardware.objects.filter(name="m1").update(push_problem=text, node=inventory.nodes[1], claimed=True)
    Stack.objects.update(problem=text, synced_at=timezone.now())
    about = {"hardware_name": "m1", "template_name": text, "state": text[:32], "rendered": PASSWORD}
    stack.tinkerbellworkflow_set.create(name="w1", upstream_name="w1", **about)

    bound = {"cluster": inventory.cluster, "credential": inventory.credential, "networks": ["127.5.0.0/24"]}
    trigger = add(triggers, Trigger, "racks", format="cloud-init", workflow="join", **bound)
    delivery = trigger.deliveries.create(
        source="127.0.0.1", verdict="refused", status=400, subject=text, detail=text
    )
    subscription = add(subscriptions, Subscription, "chat", url=f"https://hooks.invalid/{PASSWORD}")
    subscription.notifications.create(event="run.failed", summary=text, problem=text, data={})
    return delivery
