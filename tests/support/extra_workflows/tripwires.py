"""Lets a test have a real signal hit a server or a worker at an exact point of a run.

A wire is a file named WORKFLOW.STEP.MOMENT that holds a signal's number. The first process to reach
that point deletes the file and sends itself the signal. The moments are:

    before   the step is about to apply
    launch   its command is stored, and about to be sent to the host
    during   its command has printed something, or its first write to the cluster or the inventory is made
    after    it has been applied and checked, and that is about to be stored
"""

import os
import threading
from contextlib import suppress
from pathlib import Path

from nodes import actions
from provisioning.engine import commands, lifecycle
from provisioning.engine.runner import Runner
from provisioning.remote.etcd import Etcd
from provisioning.remote.kube import Kube
from provisioning.remote.shell import Script
from provisioning.remote.spool import ROOT, Spool

here = threading.local()


def around(owner, name):
    def wrap(wrapper):
        original = getattr(owner, name)
        setattr(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))

    return wrap


def install(folder):
    folder = Path(folder)

    def trip(moment):
        ctx = getattr(here, "ctx", None)
        if ctx and ctx.step.changed:
            for name in (ctx.step.name, ctx.step.name.partition(".")[0]):  # on one host, or on any
                wire = folder / "wires" / f"{ctx.run.workflow}.{name}.{moment}"
                with suppress(FileNotFoundError):
                    number = int(wire.read_text())
                    wire.unlink()
                    os.kill(os.getpid(), number)

    @around(Runner, "_attempt")
    def attempt(original, runner, step):
        here.ctx, apply = runner.ctx, step.apply
        step.apply = lambda *args: (trip("before"), apply(*args))
        try:
            original(runner, step)
        finally:
            here.ctx = None

    @around(Runner, "_end")
    def end(original, runner, state, *rest):
        if state == "succeeded":
            trip("after")
        original(runner, state, *rest)

    @around(Spool, "follow")
    def follow(original, *args, **kwargs):
        if kwargs["launch"]:
            trip("launch")
        return original(*args, **kwargs)

    @around(commands._Output, "add")
    def add(original, output, data):
        original(output, data)
        if data:
            trip("during")

    @around(Kube, "_send")
    def send(original, kube, method, *rest):
        answer = original(kube, method, *rest)
        if method != "GET":
            trip("during")
        return answer

    @around(Etcd, "_write")
    def tell_etcd(original, *args):
        original(*args)
        trip("during")

    @around(actions, "write")
    def write(original, *args, **kwargs):
        item = original(*args, **kwargs)
        trip("during")
        return item

    @around(Spool, "discard")
    def keep_a_copy(original, spool, command, unit):
        """What the command really printed, to hold the stored log against."""
        printed = spool.shell.run(Script("copy", f"cat {ROOT}/spool/{unit}/output"))
        if printed.status == 0:
            (folder / "printed" / f"{here.ctx.run.pk}.{here.ctx.step.name}").write_bytes(printed.output)
        original(spool, command, unit)

    @around(lifecycle, "send")
    def send_twice(original, *run_ids):
        original(*run_ids, *run_ids)
