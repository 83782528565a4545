"""A script's view of the REST API."""

import json
import time

import requests

FINISHED = ("succeeded", "failed", "cancelled")


class Api:
    def __init__(self, url, token):
        self.url, self.token = f"{url}/api/v1/", token
        self.answers = []  # every body, for tests that look for leaked secrets

    def request(self, method, path, body=None, headers=None):
        headers = {"Authorization": f"Bearer {self.token}"} | (headers or {})
        response = requests.request(method, self.url + path, json=body, headers=headers, timeout=180)
        self.answers.append(response.text)
        return response

    def expect(self, status, method, path, body=None):
        response = self.request(method, path, body)
        assert response.status_code == status, (
            f"{method} {path}: {response.status_code} {response.text:.2000}"
        )
        return response.json() if response.content else None

    def get(self, path):
        return self.expect(200, "GET", path)

    def add(self, kind, **fields):
        return self.expect(201, "POST", f"{kind}/", fields)

    def change(self, kind, name, /, **fields):
        return self.expect(200, "PATCH", f"{kind}/{name}/", fields)

    def start(self, workflow, *nodes, **request):
        body = {"workflow": workflow} | ({"nodes": list(nodes)} if nodes else {}) | request
        return self.expect(202, "POST", "runs/", body)["id"]

    def steer(self, run_id, verb):
        return self.expect(202, "POST", f"runs/{run_id}/{verb}/")["id"]

    def until(self, run_id, condition, seconds=480, every=0.1):
        """Without `every`, it asks less often as the run goes on, which leaves the processor to the run."""
        began = time.monotonic()
        while not condition(run := self.get(f"runs/{run_id}/")):
            assert run["state"] not in FINISHED, f"the run ended first\n{self.story(run)}"
            assert time.monotonic() < began + seconds, f"the run did not get there\n{self.story(run)}"
            time.sleep(every or min(0.2 + (time.monotonic() - began) / 10, 1.5))
        return run

    def finish(self, run_id, state="succeeded", seconds=480):
        run = self.until(run_id, lambda run: run["state"] in FINISHED, seconds, every=None)
        assert run["state"] == state, self.story(run)
        return run

    def run(self, workflow, *nodes, state="succeeded", **request):
        """Start a run, wait for its end, and require that state."""
        return self.finish(self.start(workflow, *nodes, **request), state)

    def metrics(self):
        headers = {"Authorization": f"Bearer {self.token}"}
        return requests.get(self.url.replace("api/v1/", "metrics"), headers=headers, timeout=60).text

    def children(self, run):
        """By node, and under None the one for the cluster as a whole."""
        return {one["node"]: one for one in (self.get(f"runs/{number}/") for number in run["children"])}

    def roll_back(self, run_id):
        """By way of a plan, which must name every change."""
        plan = self.finish(self.expect(202, "POST", f"runs/{run_id}/rollback/", {"plan": True})["id"])
        run = self.run(plan["workflow"], from_plan=plan["id"])
        assert {step(plan, name)["verdict"] for name in changed_steps(run)} == {"needed"}
        return run

    def chunks(self, run_id):
        chunks, cursor = [], ""
        while (page := self.get(f"runs/{run_id}/logs/?after={cursor}"))["results"]:
            chunks += page["results"]
            cursor = page["cursor"]
        return chunks

    def log(self, run_id, step=None):
        return "".join(chunk["text"] for chunk in self.chunks(run_id) if step in (None, chunk["step"]))

    def story(self, run):
        lines = (
            f"[{chunk['time'][14:23]} {chunk['step']}] {chunk['text']}" for chunk in self.chunks(run["id"])
        )
        summary = {key: run[key] for key in ("id", "workflow", "state", "waiting_for", "error")}
        return f"{json.dumps(summary)}\n{''.join(lines)[-6000:]}"


def step(run, name):
    return next(one for one in run["steps"] if one["name"] == name)


def changed_steps(run):
    return [one["name"] for one in run["steps"] if one["changed"]]
