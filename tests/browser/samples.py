"""An inventory and runs to show, made through the actions wherever there is one."""

from types import SimpleNamespace

from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.db import transaction
from django.urls import URLResolver, get_resolver
from django.utils import timezone

from controlplane.accounts.actor import Actor
from nodes.actions import create
from nodes.models import Cluster, Credential, JumpHost, Node, Script, Secret
from provisioning.engine import lifecycle
from provisioning.engine.models import LogChunk, Run
from provisioning.runs import actions
from provisioning.workflows.base.request import RunRequest

SHELL = Actor.system("shell:tests", "command line")
PASSWORD = "correct-horse-battery"
HOSTILE = '</pre></textarea>"><img src=x class=planted><script>alert(1)</script>`<i class=planted>`'


def private_key():
    key = Ed25519PrivateKey.generate()
    return key.private_bytes(
        formats.Encoding.PEM, formats.PrivateFormat.OpenSSH, formats.NoEncryption()
    ).decode()


def host_key():
    key = Ed25519PrivateKey.generate().public_key()
    return key.public_bytes(formats.Encoding.OpenSSH, formats.PublicFormat.OpenSSH).decode()


def add(model, name, **fields):
    return create(model, {"name": name, **fields}, actor=SHELL)


def inventory():
    credential = add(Credential, "ops", username="ops", private_key=private_key(), password=PASSWORD)
    route = {"address": "127.0.0.1", "port": 1, "credential": credential, "host_key": host_key()}
    cluster = add(Cluster, "prod")
    Cluster.objects.update(endpoint="127.0.0.1:1", version="v1.33.4")
    cluster.etcd_members.create(member_id="1f", name="cp1", peer_urls=["https://127.0.0.1:1"])
    bastion = add(JumpHost, "bastion", **route)
    nodes = [add(Node, name, via=bastion, labels={"rack": "a1"}, **route) for name in ("web1", "web2")]
    add(Secret, "shop-password", cluster=cluster, value=PASSWORD)
    add(
        Script,
        "agent",
        cluster=cluster,
        text=HOSTILE,
        check_text=HOSTILE,
        selector="gpu",
        secrets={"A": "shop-password"},
    )
    return SimpleNamespace(credential=credential, cluster=cluster, bastion=bastion, nodes=nodes, route=route)


def start(workflow, *nodes, **request):
    return actions.start(
        RunRequest(workflow=workflow, nodes=list(nodes), cluster="prod", **request), actor=SHELL
    )


def begin_step(run, name, **fields):
    Run.objects.filter(pk=run.pk).update(state="running", started_at=timezone.now(), epoch=1)
    run.steps.filter(name=name).update(**{"state": "running"} | fields)
    step = run.steps.get(name=name)
    return step.attempts.create(number=step.attempts.count() + 1)


def log(attempt, *texts):
    LogChunk.objects.bulk_create(LogChunk(run=attempt.step.run, attempt=attempt, text=text) for text in texts)


@transaction.atomic
def end(run, state="succeeded", **fields):
    Run.objects.filter(pk=run.pk).update(**fields)
    lifecycle.finish(run, state)
    return run


@transaction.atomic
def fail(run, step, cause="It broke.", remedy="Mend it."):
    run.steps.filter(name=step).update(state="failed", changed=True)
    return end(run, "failed", changed=True, problems=[{"step": step, "cause": cause, "remedy": remedy}])


def route_names(patterns=None, prefix=""):
    """The name of every route that has one, except the API's."""
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        if not isinstance(pattern, URLResolver):
            yield from [prefix + pattern.name] if pattern.name else []
        elif pattern.namespace != "api":
            yield from route_names(
                pattern.url_patterns, f"{pattern.namespace}:" if pattern.namespace else prefix
            )
