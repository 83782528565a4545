"""Plays Tinkerbell: its controllers, its discovery and metadata service, and each machine's agent."""

import re
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

from tests.hardware.stand_in_machine import Machine

DEAD_BMC = "127.0.0.2"
ATTRIBUTES = "tinkerbell.org/agent-attributes"
METADATA = "/2009-04-04/"


class StandIn:
    def __init__(self, stack, address="127.0.0.1", *, plays=("controller", "bmc")):
        self.stack, self.plays, self.machines = stack, plays, {}
        self.workflows_seen, self.errors = {}, []
        self._stopping = threading.Event()
        self._metadata = ThreadingHTTPServer((address, 0), self._metadata_handler())
        self.metadata_url = f"http://{address}:{self._metadata.server_port}"
        self._threads = []

    def __enter__(self):
        self._start(self._metadata.serve_forever)
        self._start(self._reconcile)
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._metadata.shutdown()
        for thread in self._threads:
            thread.join(60)
        self._metadata.server_close()
        assert self.errors == []

    def add(self, name, mac, host=None):
        self.machines[name] = Machine(name, mac, host)
        return self.machines[name]

    def discover(self, machine):
        """Create the Hardware object of an unknown machine that has netbooted, and return its name."""
        attributes = machine.attributes
        machine.name, machine.state = f"discovery-{machine.agent_id.replace(':', '-')}", "installer"
        self.machines[machine.name] = machine
        spec = {
            "agentID": machine.agent_id,
            "auto": {"enrollmentEnabled": True},
            "disks": [{"device": disk.device} for disk in machine.disks],
            "interfaces": [{"dhcp": {"mac": mac}} for mac in ("02:42:00:00:00:01", *machine.macs)],
        }
        labels, annotations = {"tinkerbell.org/auto-discovered": "true"}, {ATTRIBUTES: attributes}
        self.stack.create("hardware", machine.name, spec, labels=labels, annotations=annotations)
        return machine.name

    def _start(self, work, *arguments):
        def guarded():
            try:
                work(*arguments)
            except Exception:
                traceback.print_exc()
                self.errors.append(traceback.format_exc())

        self._threads.append(threading.Thread(target=guarded, daemon=True))
        self._threads[-1].start()

    def _reconcile(self):
        while not self._stopping.wait(0.3):
            if "bmc" in self.plays:
                self._contact_bmcs()
                self._run_jobs()
            workflows = self.stack.list("workflows")
            for workflow in workflows:
                self.workflows_seen[workflow["metadata"]["uid"]] = workflow
                if "controller" in self.plays and not workflow.get("status"):
                    self._render(workflow)
            for machine in list(self.machines.values()):
                if machine.state == "installer":
                    self._hand_out(machine, workflows)

    # The BMC controller.

    def _contact_bmcs(self):
        for bmc in self.stack.list("machines"):
            if not bmc.get("status"):
                is_dead = bmc["spec"]["connection"]["host"] == DEAD_BMC
                condition = {
                    "type": "Contactable",
                    "status": str(not is_dead),
                    "message": "no route to host" * is_dead,
                }
                self.stack.patch(
                    "machines",
                    bmc["metadata"]["name"],
                    status={"conditions": [condition], "powerState": "off"},
                )

    def _run_jobs(self):
        for job in self.stack.list("jobs"):
            if job.get("status"):
                continue
            name, machine = (
                job["metadata"]["name"],
                self.machines[job["spec"]["machineRef"]["name"].removeprefix("bmc-")],
            )
            if machine.bmc_fails:
                connection = {"host": "127.0.0.1", "insecureTLS": True}
                spec = {"task": job["spec"]["tasks"][0], "connection": connection}
                self.stack.create("tasks", f"{name}-task-0", spec, labels={"owner-name": name})
                failed = {"type": "Failed", "status": "True", "message": "the chassis is open"}
                self.stack.patch("tasks", f"{name}-task-0", status={"conditions": [failed]})
            else:
                for task in job["spec"]["tasks"]:
                    self.switch(machine, task)
            outcome = {"type": "Failed" if machine.bmc_fails else "Completed", "status": "True"}
            self.stack.patch("jobs", name, status={"conditions": [outcome]})

    def switch(self, machine, task):
        if "powerAction" in task:
            name = self._name_of(machine)
            machine.power(
                task["powerAction"], bool(self.stack.get("hardware", name) and self.stack.netboots(name))
            )
        else:
            machine.netboot_next = task["oneTimeBootDeviceAction"]["device"] == ["pxe"]

    def _name_of(self, machine):
        return next(name for name, known in self.machines.items() if known is machine)

    # The controller. Of Go's templates it knows only {{ .key }}.

    def _said(self, state):
        return f"STATE_{state}" if self.stack.old else state

    def _render(self, workflow):
        name, spec, old = workflow["metadata"]["name"], workflow["spec"], self.stack.old
        template = self.stack.get("templates", spec["templateRef"])
        text, flag = (
            template["spec"]["data"] if template else "",
            "templateRending" if old else "templateRendering",
        )
        try:
            rendered = yaml.safe_load(
                re.sub(r"{{ *\.(\w+) *}}", lambda key: spec["hardwareMap"][key[1]], text)
            )
            tasks = rendered["tasks"]
        except (KeyError, TypeError) as error:
            message = (
                f'map has no entry for key "{error.args[0]}" in {text}' if template else "template not found"
            )
            condition = {"type": "TemplateRenderedSuccess", "status": "False", "message": message}
            self.stack.patch("workflows", name, status={flag: "failed", "conditions": [condition]})
            return
        for task in tasks:
            task |= {} if old else {"id": task["name"], "agentID": task.pop("worker")}
            for action in task["actions"]:
                action |= {"status": "STATE_PENDING"} if old else {"id": action["name"], "state": "PENDING"}
        self.stack.patch(
            "workflows", name, status={flag: "successful", "state": self._said("PENDING"), "tasks": tasks}
        )

    # The agent, with the part of the server that writes its reports down.

    def _hand_out(self, machine, workflows):
        """Like the real server, it looks only at the first of a machine's Workflows."""
        for workflow in workflows:
            task = (workflow.get("status", {}).get("tasks") or [{}])[0]
            if machine.agent_id == task.get("agentID", task.get("worker")):
                if workflow["status"]["state"] == self._said("PENDING"):
                    machine.state = "installing"
                    self._start(self._run_actions, machine, workflow)
                return

    def _run_actions(self, machine, workflow):
        tasks = workflow["status"]["tasks"]

        def report(action, state, overall):
            action["status" if self.stack.old else "state"] = self._said(state)
            status = {"tasks": tasks, "state": self._said(overall)}
            position = {"agentID": machine.agent_id, "actionID": action["name"], "state": state}
            status |= {"currentAction": action["name"]} if self.stack.old else {"currentState": position}
            return self.stack.patch("workflows", workflow["metadata"]["name"], status=status)

        hardware = self.stack.get("hardware", self._name_of(machine))
        if hardware and not self.stack.old and ATTRIBUTES not in hardware["metadata"].get("annotations", {}):
            self.stack.patch(
                "hardware", self._name_of(machine), metadata={"annotations": {ATTRIBUTES: machine.attributes}}
            )
        actions = tasks[0]["actions"]
        for action in actions:
            stop = machine.stops.get(action["name"])
            if not report(action, "RUNNING", "RUNNING"):
                return
            while stop == "RUNNING" and not machine.go_on.wait(0.1):
                if self._stopping.is_set():
                    return
            if stop in ("FAILED", "TIMEOUT") or not machine.carry_out(tasks[0], action):
                report(action, stop or "FAILED", stop or "FAILED")
                break
            if action["name"] == "reboot":  # which ends the agent before it can report
                machine.boot_new_system()
                return
            ended = "SUCCESS" if "controller" in self.plays else "POST"
            report(action, "SUCCESS", ended if action is actions[-1] else "RUNNING")
        machine.state = "installer"

    # The metadata service, which knows a machine by its address.

    def _metadata_handler(self):
        stack = self.stack

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                specs = (one["spec"] for one in stack.list("hardware"))
                spec = next(
                    one
                    for one in specs
                    if one["interfaces"][0]["dhcp"]["ip"]["address"] == self.client_address[0]
                )
                answers = {
                    "user-data": spec.get("userData", ""),
                    "meta-data/": "instance-id",
                    "meta-data/instance-id": spec["metadata"]["instance"]["id"],
                }
                answer = answers.get(self.path.removeprefix(METADATA))
                self.send_response(404 if answer is None else 200)
                self.end_headers()
                self.wfile.write((answer or "").encode())

            def log_message(self, *_):
                pass

        return Handler
