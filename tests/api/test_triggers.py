"""Webhooks in. Signatures are made here by hand, not by the library that checks them."""

import base64
import hmac
import json
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import urlencode, urlsplit

import pytest
from django.db import connection
from django.test import Client
from django.utils import timezone

from nodes.models import Cluster, Node
from provisioning.engine.models import Run
from provisioning.webhooks.models import CallToken, Delivery, Trigger
from tests.api.client import LocalApi, end, key_pair

FORMATS = ["standard-webhooks", "netbox", "json", "cloud-init"]
KEY = key_pair()[1]
COMPRESSED_POINT = (
    "ecdsa-sha2-nistp256 "
    + base64.b64encode(
        b"".join(len(part).to_bytes(4) + part for part in (b"ecdsa-sha2-nistp256", b"nistp256", b"\2" * 33))
    ).decode()
)
SOURCE = "127.5.0.77"  # inside the triggers' networks, and never a node's address


class Caller:
    def __init__(self, api, kind, **fields):
        defaults = {
            "name": kind,
            "workflow": "join",
            "cluster": "east",
            "credential": "ops",
            "networks": ["127.5.0.0/24"],
        }
        made = api.add("triggers", format=kind, **defaults | fields)
        self.kind, self.secret, self.path = kind, made["secret"], urlsplit(made["url"]).path

    def post(self, body, headers=None, path=None, source=SOURCE):
        client = Client(enforce_csrf_checks=True, REMOTE_ADDR=source)
        return client.generic("POST", path or self.path, body, "application/json", headers=headers)

    def send(
        self, name="new", address="127.5.0.9", *, host_key=KEY, secret=None, id="1", age=0, body=None, **more
    ):
        secret = secret or self.secret
        document = {"name": name, "address": address, "host_key": host_key} | more
        if self.kind == "cloud-init":
            form = {
                "hostname": name,
                "pub_key_rsa": "N/A",
                "pub_key_ed25519": f"{host_key} root@new\n",
            } | more
            path = f"{self.path.replace(self.secret, secret)}?{urlencode({'address': address})}"
            return self.post(body or urlencode(form), path=path)
        if self.kind == "netbox":
            device = {"name": name, "primary_ip": (address and {"address": f"{address}/24"}) or None}
            device["custom_fields"] = {"ssh_host_key": host_key}
            body = body or json.dumps({"event": "created", "request_id": id, "data": device} | more).encode()
            return self.post(
                body, {"X-Hook-Signature": hmac.new(secret.encode(), body, "sha512").hexdigest()}
            )
        body = body or json.dumps(document).encode()
        if self.kind == "json":
            return self.post(body, {"Authorization": f"Bearer {secret}"})
        stamp = str(int(time.time()) - age)
        signed = hmac.digest(base64.b64decode(secret[6:]), f"{id}.{stamp}.".encode() + body, "sha256")
        signature = f"v1,{base64.b64encode(signed).decode()}"
        return self.post(body, {"webhook-id": id, "webhook-timestamp": stamp, "webhook-signature": signature})


def verdicts(api):
    return [one["verdict"] for one in api.get("deliveries/")["results"]][::-1]


@pytest.mark.parametrize("kind", FORMATS)
def test_a_call_starts_one_run_and_its_repeat_gets_the_same_answer(fleet, kind):
    caller = Caller(fleet, kind, params={"mode": "edge"})
    first = caller.send(params={"mode": "plain"}, workflow="reset", cluster="west")
    assert first.status_code == 202, first.text
    run, node = fleet.get(f"runs/{first.json()['run']}/"), fleet.get("nodes/new/")
    assert (run["workflow"], run["cluster"], run["params"]["mode"]) == ("join", "east", "edge")
    assert (run["requested_by"], run["steps"][0]["name"]) == (f"trigger:{kind}", "host-answers")
    assert (node["address"], node["host_key"], node["credential"]) == ("127.5.0.9", KEY, "ops")

    end(run["id"])
    again = caller.send(params={"mode": "plain"}, workflow="reset", cluster="west")
    assert (again.status_code, again.json(), Run.objects.count()) == (202, first.json(), 1)
    assert verdicts(fleet) == ["accepted", "repeat"]
    fleet.answers.clear()
    for path in ("triggers/", f"triggers/{kind}/", "audit/", "deliveries/"):
        fleet.get(path)
    assert caller.secret not in "".join(fleet.answers)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_caller_cannot_aim_the_credential(fleet, kind):
    caller, wrong = Caller(fleet, kind), Caller(fleet, kind, name="other").secret
    assert caller.send(secret=wrong).status_code == 401
    for address, status in {
        "127.6.0.1": 403,
        "::ffff:127.6.0.1": 403,
        "localhost": 400,
        "127.5.0.1%eth0": 400,
    }.items():
        assert caller.send(address=address).status_code == status, address
    assert caller.send(address="").status_code == (200 if kind == "netbox" else 400)
    assert caller.send(name="a").status_code == 409  # it is at another address
    for name in ("", "a b", "$(reboot)", "x" * 400, "nul\0"):
        assert caller.send(name=name).status_code == 400, name
    for key in ("ssh-ed25519 nonsense", COMPRESSED_POINT):
        assert caller.send(host_key=key).status_code == 400
    for body in (b"\xff", b"[]", b'{"name": 1, "data": 2}', b"{" * 9999):
        assert caller.send(body=body).status_code == 400, body
    assert (fleet.names("nodes/"), Run.objects.count()) == (["a", "b", "c"], 0)
    assert Delivery.objects.get(verdict="unverified").body == ""


def test_timestamps_and_ids_of_standard_webhooks(fleet):
    caller = Caller(fleet, "standard-webhooks")
    assert [caller.send(age=age).status_code for age in (400, -400, 200)] == [401, 401, 202]
    assert caller.send(name="another").status_code == 409
    for signature in ("", "v1", "v1,é", "v1,a,b"):
        headers = {
            "webhook-id": "2",
            "webhook-timestamp": str(int(time.time())),
            "webhook-signature": signature,
        }
        assert caller.post(b"{}", headers).status_code == 401


def test_a_known_node_keeps_its_key_while_it_is_live(fleet):
    caller, new_key = Caller(fleet, "json"), key_pair()[1]
    end(caller.send().json()["run"])
    Node.objects.filter(name="new").update(cluster=Cluster.objects.get(), state="plain")
    assert caller.send(host_key=new_key).status_code == 409
    Node.objects.filter(name="new").update(cluster=None, state="bare")

    refused = fleet.get("deliveries/")["results"][0]["id"]
    LocalApi.as_new_user("olga", "operator").refused(403, "POST", f"deliveries/{refused}/replay/")
    replayed = fleet.expect(201, "POST", f"deliveries/{refused}/replay/")
    assert (replayed["verdict"], fleet.get("nodes/new/")["host_key"]) == ("accepted", new_key)
    assert caller.send(host_key=new_key).json()["run"] == replayed["run"]
    caller.send(secret="wrong")
    fleet.refused(409, "POST", f"deliveries/{fleet.get('deliveries/')['results'][0]['id']}/replay/")


def test_the_same_body_is_a_new_call_after_a_day_but_never_from_netbox(fleet):
    callers = [Caller(fleet, "json"), Caller(fleet, "netbox")]
    for caller in callers:
        end(caller.send().json()["run"])
    Delivery.objects.update(received_at=timezone.now() - timedelta(hours=25))
    callers[1].path += "?address=127.5.0.8"
    for caller in callers:
        caller.send()
    assert verdicts(fleet)[2:] == ["accepted", "repeat"]
    assert callers[1].send(event="deleted").json()["ignored"] == "It tells of a deletion."


def test_a_single_use_url(fleet):
    caller = Caller(fleet, "cloud-init")
    fleet.refused(403, "POST", "triggers/cloud-init/tokens/", {"address": "127.6.0.1"})
    path = urlsplit(fleet.add("triggers/cloud-init/tokens", name="bound", address="127.5.0.3")["url"]).path
    body = urlencode({"hostname": "chosen", "pub_key_ed25519": KEY})
    first, again = caller.post(body, path=path), caller.post(body, path=path.rstrip("/"))
    assert (first.status_code, first.json()) == (again.status_code, again.json())
    assert fleet.get("nodes/bound/")["address"] == "127.5.0.3"
    assert [caller.post(f"{body}&fqdn={n}", path=path).status_code for n in range(21)] == [409] * 20 + [429]
    assert caller.post(body, path=path).json() == first.json()
    CallToken.objects.update(expires_at=timezone.now())
    assert (caller.post(body, path=path).status_code, Run.objects.count()) == (401, 1)


def test_hardware_is_found_by_its_mac(racks):
    phone = Caller(racks, "cloud-init")
    assert phone.send(address="", instance_id="52:54:00:AB:00:03").status_code == 202
    assert racks.get("nodes/new/")["address"] == "127.5.0.3"

    caller = Caller(racks, "json", workflow="provision", credential="deploy", networks=["127.5.0.0/31"])
    assert caller.send(address="", mac="52:54:00:ab:00:02").status_code == 403
    bound = urlsplit(racks.add("triggers/json/tokens", name="m3")["url"]).path
    assert caller.post(b'{"mac": "52:54:00:ab:00:01"}', path=bound).status_code == 403
    assert "contradict" in caller.send(address="127.5.0.1", mac="52:54:00:ab:00:02").text
    assert (
        racks.get(f"runs/{caller.send(address='', mac='5254.00ab.0001').json()['run']}/")["hardware"] == "m1"
    )


@pytest.mark.parametrize("kind", FORMATS)
def test_a_secret_is_rotated_with_an_overlap(fleet, kind):
    caller = Caller(fleet, kind)
    new = fleet.expect(200, "POST", f"triggers/{kind}/rotate/", {"overlap_seconds": 60})["secret"]
    assert [caller.send(secret=secret).status_code for secret in (caller.secret, new)] == [202, 202]
    Trigger.objects.update(former_secret_until=timezone.now())
    assert [caller.send(secret=secret).status_code for secret in (caller.secret, new)] == [401, 202]
    fleet.change("triggers", kind, enabled=False)
    assert caller.send("other", secret=new, id="2").status_code == 403


def test_large_bodies_and_many_failures_are_refused_quickly(fleet):
    caller = Caller(fleet, "json")
    assert caller.send(body=b" " * (2**20 + 1)).status_code == 413
    answers = [caller.send(secret="wrong") for _ in range(25)]
    assert [answer.status_code for answer in answers] == [401] * 19 + [429] * 6
    assert (answers[-1]["Retry-After"], Delivery.objects.count()) == ("60", 20)
    assert caller.post(b"{}", source="127.5.0.78").status_code == 401
    assert caller.send().status_code == 202
    assert Client().get(caller.path).status_code == 405


@pytest.mark.django_db(transaction=True)
def test_the_same_call_from_many_at_once_starts_one_run(fleet):
    caller = Caller(fleet, "standard-webhooks")

    def send(_):
        try:
            return caller.send().json()
        finally:
            connection.close()

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(send, range(8)))
    assert answers == [answers[0]] * 8
    assert (Run.objects.count(), sorted(verdicts(fleet))) == (1, ["accepted"] + ["repeat"] * 7)


def test_a_bad_trigger_names_its_field(fleet):
    good = {"name": "t", "format": "json", "workflow": "join", "cluster": "east", "credential": "ops"}
    good["networks"] = ["127.5.0.0/24"]
    for field, fields in [
        ("networks", {"networks": []}),
        ("networks", {"networks": ["127.5.0.1/24"]}),
        ("format", {"format": "xml"}),
        ("workflow", {"workflow": "etcd-restore"}),
        ("cluster", {"cluster": None}),
        ("params.mode", {"params": {"mode": "far"}}),
        ("params.confirm", {"workflow": "provision", "params": {"confirm": "m1"}}),
    ]:
        assert fleet.refused(400, "POST", "triggers/", good | fields)["field"] == field
    LocalApi.as_new_user("olga", "operator").refused(403, "POST", "triggers/", good)
    assert fleet.names("triggers/") == []


def test_a_crash_does_not_log_the_secret_in_the_url(fleet, monkeypatch, caplog):
    caller = Caller(fleet, "cloud-init")
    monkeypatch.setattr("provisioning.webhooks.receiving.to_trigger", None)
    assert Client(raise_request_exception=False).post(caller.path).status_code == 500
    formatter = next(
        one.formatter for one in logging.getLogger().handlers if "structlog" in str(one.formatter)
    )
    (line,) = map(formatter.format, caplog.records)
    assert ("/hooks/cloud-init/[hidden]/" in line, caller.secret in line) == (True, False)
