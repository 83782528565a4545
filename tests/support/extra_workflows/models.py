"""Workflows that put the engine under a load that no real one makes. Django imports this module at start."""

import os

from provisioning.engine.step import Done
from provisioning.remote import artifacts
from provisioning.remote.declared_facts import declare
from provisioning.remote.shell import Script
from provisioning.steps.base.context import Step
from provisioning.steps.base.files import Files
from provisioning.workflows.base.params import Params
from provisioning.workflows.base.scope import Scope
from provisioning.workflows.base.workflow import Workflow
from tests.support.extra_workflows import examples, failures, tripwires  # noqa: F401

if "NODEYARD_TEST_TRIPWIRES" in os.environ:
    tripwires.install(os.environ["NODEYARD_TEST_TRIPWIRES"])
    failures.install(os.environ["NODEYARD_TEST_TRIPWIRES"])


class ShellParams(Params):
    script: str
    done_when: str  # a path that the script makes
    stoppable: bool = False


class RunScript(Step):
    name = title = "script"

    def __init__(self, params):
        self.params = params

    def check(self, ctx):
        missing = ctx.shell.run(Script("look", f"test -e {self.params.done_when}")).status
        return self.as_titled() if missing else Done()

    def apply(self, ctx):
        script = Script.inline("script", self.params.script)
        ctx.run_command(script, seconds=self.params.timeout, stoppable=self.params.stoppable)


class Shell(Workflow[ShellParams, Scope]):
    """Run a script as a changing command."""

    name = "shell"
    params = ShellParams
    needs_cluster = needs_adopted_cluster = False

    def steps(self, params, scope, run):
        return [RunScript(params)]


class ListenParams(Params):
    script: str


class Listen(Step):
    """Only reads, so unlike changing commands many can share a host."""

    name = title = "listen"
    makes_changes = False

    def __init__(self, script):
        self.script = script

    def check(self, ctx):
        ctx.log(f"Listening to {ctx.facts.hostname}.")
        ctx.shell.run(
            Script("listen", self.script), on_output=lambda data: data and ctx.log(data.decode().strip())
        )
        return Done()


class Listening(Workflow[ListenParams, Scope]):
    """Read a host's facts, and log what a script prints."""

    name = "listen"
    params = ListenParams
    needs_cluster = needs_adopted_cluster = False

    def steps(self, params, scope, run):
        return [Listen(params.script)]


class Fetch(Step):
    name = title = "fetch"
    makes_changes = False

    def check(self, ctx):
        ctx.fetch(artifacts.kubernetes("kubeadm", "v1.33.4", "amd64"))
        return Done()


class Download(Workflow[Params, Scope]):
    """Download kubeadm to the worker, as a join's preflight does, without any host."""

    name = "download"
    needs_cluster = needs_adopted_cluster = False

    def steps(self, params, scope, run):
        return [Fetch()]


SETTINGS = "/etc/test-settings"
declare(files=[SETTINGS])


class Configure(Workflow[ListenParams, Scope]):
    """Write a file, and then run a script."""

    name = "configure-file"
    params = ListenParams
    needs_cluster = needs_adopted_cluster = False

    def steps(self, params, scope, run):
        return [Files("write", "Write", lambda _: {SETTINGS: "new\n"}, Script.inline("then", params.script))]
