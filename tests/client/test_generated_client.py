"""A client that openapi-python-client generates from the API's schema."""

import json
import os
import subprocess
import sys

import pytest

from provisioning.engine.models import Run
from tests.api.client import LocalApi

PROGRAM = """
import os
from generated import AuthenticatedClient
from generated.api.runs import runs_create
from generated.models import JoinParams, JoinParamsLabels, RunRequestRequest, RunRequestRequestWorkflow

client = AuthenticatedClient(os.environ["NODEYARD_URL"], os.environ["NODEYARD_TOKEN"])
params = JoinParams(timeout=60, labels=JoinParamsLabels.from_dict({"tier": "web"}))
join = RunRequestRequestWorkflow.JOIN
body = RunRequestRequest(workflow=join, nodes=["web1"], cluster="prod", params=params)
print(runs_create.sync(client=client, body=body).id)
"""


@pytest.mark.slow
def test_it_has_every_route_and_starts_a_run(nodeyard, tmp_path):
    schema = LocalApi("", nodeyard.environment["NODEYARD_TOKEN"]).get("schema/")
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    (tmp_path / "config.json").write_text('{"post_hooks": []}')
    options = [
        "generate",
        "--path",
        "schema.json",
        "--config",
        "config.json",
        "--output-path",
        "generated",
        "--meta",
        "none",
    ]
    command = [sys.executable, "-m", "openapi_python_client", *options]
    said = subprocess.check_output(command, cwd=tmp_path, stderr=subprocess.STDOUT, text=True)
    # The generator cannot parse a download's content, and leaves that to the caller.
    assert said.count("WARNING") == said.count("Unsupported content_type"), said
    routes = sum(map(len, schema["paths"].values()))
    assert len(list(tmp_path.glob("generated/api/*/[!_]*.py"))) == routes

    run_id = subprocess.check_output(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, env=os.environ | nodeyard.environment
    )

    run = Run.objects.get(pk=int(run_id))
    assert (run.workflow, run.params["timeout"], run.params["labels"]["tier"]) == ("join", 60, "web")
