"""The engine really plans and runs an apply and its parts, with toy steps in place of those on hosts."""

from nodes.models import Node
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Step
from provisioning.workflows import WORKFLOWS
from tests.engine import toy
from tests.fleet import files


class Act(Step):
    def __init__(self, world, workflow):
        self.world, self.name, self.title = world, workflow, workflow

    def check(self, ctx):
        if problem := self.world.problems.get(ctx.run.subject):
            raise problem
        if ctx.saved:
            return Done()
        labels = ctx.run.node and ctx.node.labels
        return Needed([Change(self.name, new=labels, says="{new}", destructive=self.name == "reset")])

    def apply(self, ctx):
        ctx.save(done=True)
        self.world.history.append(f"{self.name} {ctx.run.subject}")
        states = {
            "join": {"state": "plain", "ready": True},
            "reset": {"state": "bare", "ready": None, "cluster": None},
        }
        Node.objects.filter(pk=ctx.run.node_id).update(unchecked_edits="", **states.get(self.name, {}))


class World:
    def __init__(self, monkeypatch):
        self.history, self.problems = [], {}
        for name in ("join", "configure", "reset", "upgrade", "provision"):
            monkeypatch.setattr(WORKFLOWS[name], "steps", lambda *_, name=name: [Act(self, name)])

    def finish(self, api, run_id, state="succeeded"):
        toy.work_until_idle()
        return api.finish(run_id, state)

    def apply(self, api, text, state="succeeded", **form):
        return self.finish(api, files.send(api, text, **form)["id"], state)

    def plan(self, api, text, **form):
        return self.apply(api, text, plan=True, **form)

    def start(self, api, plan, state="succeeded"):
        return self.finish(api, api.start("apply", from_plan=plan["id"]), state)
