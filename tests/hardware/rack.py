"""A Nodeyard that machines can call, with a Tinkerbell stack and a cluster for them to join."""

import re
from itertools import count

import requests
import yaml

from tests.api.client import key_pair
from tests.lab import wait_until
from tests.support.api import step
from tests.support.yard import Yard

IMAGE = "http://127.0.0.1:1/debian.raw.zst"  # never fetched: the stand-in has the lab's own disk
TOKEN = re.compile(r"nyh_[\w-]{43}")


class Rack:
    def __init__(self, site, lab, cluster):
        self.site, self.lab, self.cluster, self.api = site, lab, cluster, site.api()
        self.yard = Yard(self.api, lab)
        self.yard.adopt(cluster)
        # No host has this account until cloud-init has made it.
        self.api.add("credentials", name="deploy", username="deploy", private_key=key_pair()[0])
        self._numbers = count(1)

    def use(self, stack, tinkerbell, **fields):
        self.stack, self.tinkerbell = stack, tinkerbell
        defaults = {"credential": "deploy", "image_url": IMAGE, "metadata_url": tinkerbell.metadata_url}
        self.api.add(
            "stacks", name=stack.namespace, kubeconfig=stack.kubeconfig, is_default=True, **defaults | fields
        )

    def sync(self):
        def synced_at():
            return self.api.get(f"stacks/{self.stack.namespace}/")["synced_at"]

        for _ in range(2):  # the first may have begun earlier
            before = synced_at()
            self.api.expect(202, "POST", f"stacks/{self.stack.namespace}/sync/")
            wait_until(lambda before=before: synced_at() != before, "a sync")

    def machine(self, **options):
        """One with a lab host in it, powered off."""
        host = self.yard.boot()
        host.power_off()
        self.stack.add_hardware(host.name, host.mac, host.address, **options)
        return self.tinkerbell.add(host.name, host.mac, host)

    def shell(self, **options):
        """One with no host in it. Its address is on loopback, where nothing answers."""
        number = next(self._numbers)
        name, mac = f"m{number}", f"52:54:00:00:{number // 200:02x}:{number % 200:02x}"
        self.stack.add_hardware(name, mac, f"127.5.{number // 200}.{number % 200 + 1}", **options)
        return self.tinkerbell.add(name, mac)

    def start(self, workflow, *machines, plan=False, **params):
        cluster = {"cluster": "lab"} if workflow == "provision" else {}
        return self.api.start(
            workflow, hardware=[one.name for one in machines], plan=plan, params=params, **cluster
        )

    def run(self, workflow, *machines, state="succeeded", **params):
        return self.api.finish(self.start(workflow, *machines, **params), state, seconds=300)

    def refused(self, workflow, *machines, **params):
        body = {
            "workflow": workflow,
            "hardware": [one.name for one in machines],
            "cluster": "lab",
            "params": params,
        }
        return self.api.expect(400, "POST", "runs/", body)

    def reach(self, run_id, name):
        return self.api.until(run_id, lambda run: step(run, name)["state"] == "waiting", every=0.3)

    def cancel(self, run_id):
        self.api.steer(run_id, "cancel")
        return self.api.finish(run_id, "cancelled")

    def call_url(self, machine):
        return yaml.safe_load(self.stack.user_data(machine.name))["phone_home"]["url"]

    def call(self, url, host_key):
        """As cloud-init would."""
        return requests.post(
            url, data={"pub_key_ed25519": host_key, "pub_key_rsa": "N/A", "hostname": "x"}, timeout=30
        )

    def everything_shown(self):
        for run in self.api.get("runs/")["results"]:
            self.api.get(f"runs/{run['id']}/")
            self.api.chunks(run["id"])
        for path in (
            "audit/?limit=1000",
            "hardware/",
            "templates/",
            "tinkerbell-workflows/",
            "deliveries/",
            "stacks/",
        ):
            self.api.get(path)
        return "".join([*self.api.answers, self.site.output])
