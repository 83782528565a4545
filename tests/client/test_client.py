"""`nodeyard` as a client, in a process of its own, against a server whose worker the test plays."""

import json
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from controlplane.errors import Refusal
from nodes.models import Cluster, Node
from provisioning.engine.models import Run
from provisioning.workflows import WORKFLOWS
from tests.browser import samples
from tests.client.shell import ended, next_run
from tests.engine import toy
from tests.lab import wait_until
from tests.support.installation import CHECKOUT


def test_it_starts_without_django():
    script = "import sys, controlplane.client.commands, controlplane.cli; sys.exit('django' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=CHECKOUT, check=False).returncode == 0


def test_the_help_of_run_lists_the_workflows_or_says_why_it_cannot(nodeyard):
    assert set(WORKFLOWS) <= set(re.findall(r"(?m)^  (\S+)", nodeyard("run --help")))
    assert "NODEYARD_TOKEN" in nodeyard("run --help", NODEYARD_TOKEN="")
    assert "--node-ip" in nodeyard("run join --help")


def test_a_readiness_that_could_not_be_read_is_listed_as_unknown(nodeyard):
    Node.objects.filter(name="web2").update(state="edge", ready_error="No answer.")
    assert re.search(r"web2 +edge +unknown", nodeyard("list nodes"))


def test_list_and_show(nodeyard):
    Node.objects.filter(name="web2").update(state="edge", cluster=Cluster.objects.get())
    assert [line.split()[:2] for line in nodeyard("list nodes").splitlines()] == [
        ["NAME", "STATE"],
        ["web1", "unknown"],
        ["web2", "edge"],
    ]
    assert [one["name"] for one in json.loads(nodeyard("list node cluster=prod --json"))] == ["web2"]
    assert "Available filters: cluster" in nodeyard("list nodes clustre=prod", 2)
    assert "rack=a1" in nodeyard("show node web1")
    assert '"status": 404' in nodeyard("show node missing --json", 2)


def test_a_plan_takes_its_options_from_the_schema_and_shows_its_diffs(nodeyard):
    process = nodeyard.start("run join web1 --cluster prod --plan --mode edge --labels a=b --timeout 60")
    plan = next_run()
    assert (plan.plan, plan.params["mode"], plan.params["timeout"]) == (True, "edge", 60)
    assert plan.params["labels"] == {"rack": "a1", "a": "b"}
    samples.begin_step(plan, "kernel", state="succeeded", verdict="needed", diff="+ip_forward\n")
    samples.end(plan, changed=True)
    said = ended(process, 0)
    assert ("+ip_forward" in said, f"--from-plan {plan.pk}" in said) == (True, True)
    assert nodeyard(f"run --from-plan {plan.pk} --no-wait") == f"{plan.applications.get().pk}\n"


def test_progress_is_live_and_the_exit_status_follows_the_run(nodeyard):
    process = nodeyard.start("run join web1 --cluster prod --logs")
    attempt = samples.begin_step(run := next_run(), "kubeadm-join")
    samples.log(attempt, "\x1b]0;title\x07from the host\n")
    assert "web1 kubeadm-join| ]0;titlefrom the host\n" in iter(process.stdout.readline, "")
    samples.fail(run, "kubeadm-join", "It broke.", "Mend it.")
    assert "Error: It broke. Mend it." in ended(process, 1)

    process = nodeyard.start(f"resume {run.pk} --json")
    samples.end(next_run())
    assert json.loads(ended(process, 0))["state"] == "succeeded"


def test_an_interrupt_leaves_a_batch_running_until_it_is_cancelled(nodeyard):
    process = nodeyard.start("run probe --selector rack=a1")
    batch = next_run()
    samples.end(batch.children.get(subject="web2"))
    assert any("succeeded  web2" in line for line in iter(process.stdout.readline, ""))
    process.send_signal(signal.SIGINT)
    assert f"nodeyard cancel {batch.pk}" in ended(process, 130)
    nodeyard(f"cancel {batch.pk}")
    assert "cancelled  web1" in nodeyard(f"watch {batch.pk}", 3)


def test_cancelling_a_large_batch_in_which_a_node_has_failed_succeeds_in_few_lines(nodeyard):
    names = [f"many{number}" for number in range(30)]
    toy.add_nodes(*names)
    nodeyard(f"run probe {' '.join(names)} --no-wait")
    batch = next_run()
    samples.end(batch.children.get(subject="many0"), "failed")
    Run.objects.filter(pk=batch.pk).update(epoch=1)  # a worker has begun the batch
    process = nodeyard.start(f"cancel {batch.pk}")
    wait_until(lambda: Run.objects.get(pk=batch.pk).cancel_requested, "the cancel")
    toy.work_once()
    output = ended(process, 0)
    assert "cancelled  29 runs that had not started" in output
    assert "many1" not in output.partition("Warning")[0]


def test_mistakes_are_told_in_a_line_with_their_own_status(nodeyard):
    assert "is not an IP address" in nodeyard("run join web1 --cluster prod --node-ip here", 2)
    assert "unrecognized arguments: --pla" in nodeyard("run join web1 --cluster prod --pla", 2)
    assert "Use one of: accept-drift, add-ons, adopt" in nodeyard("run jion web1", 2)
    assert "Set NODEYARD_TOKEN" in nodeyard("list nodes", 2, NODEYARD_TOKEN="")
    assert "Cannot reach Nodeyard" in nodeyard("list nodes", 4, NODEYARD_URL="http://127.0.0.1:1")
    assert not Run.objects.exists()


def test_errors_of_run_name_the_option_and_json_keeps_the_field(nodeyard):
    join = "run join web1 --cluster prod"
    assert nodeyard(f"{join} --node-ip here", 2).startswith("--node-ip: ")
    assert nodeyard("run join web1 --cluster missing", 2).startswith("--cluster: ")
    assert nodeyard("run --from-plan 999999", 2).startswith("--from-plan: ")
    assert nodeyard(f"{join} --idempotency-key {'a' * 201}", 2).startswith("--idempotency-key: ")
    assert '"field": "params.node_ip"' in nodeyard(f"{join} --node-ip here --json", 2)


def test_no_nodes_and_nodes_with_a_selector_are_different_errors(nodeyard):
    assert nodeyard("run join --cluster prod", 2).startswith("No node was given.")
    assert nodeyard("run join web1 --selector rack=a1 --cluster prod", 2).startswith("Both node names and")


def test_a_required_parameter_is_marked_in_the_help_and_named_when_missing(nodeyard):
    assert re.search(r"--action \S+\s+Required\.", nodeyard("run power --help"))
    with pytest.raises(Refusal, match="The parameter `action` is required"):
        WORKFLOWS["power"].parse({})


def test_the_help_gives_ranges_and_only_the_options_that_apply(nodeyard):
    join, provision = (" ".join(nodeyard(f"run {name} --help").split()) for name in ("join", "provision"))
    timeout = WORKFLOWS["join"].schema()["properties"]["timeout"]
    assert f"Range: {timeout['minimum']} to {timeout['maximum']}." in join
    for option in ("--count", "--stack"):
        assert (option in join, option in provision) == (False, True)


def test_a_wrong_token_names_the_variable_to_set(nodeyard):
    said = nodeyard("list nodes", 2, NODEYARD_TOKEN="wrong")
    assert ("Set NODEYARD_TOKEN" in said, "Authorization" in said) == (True, False)


def test_a_wrong_filter_value_lists_the_choices(nodeyard):
    assert re.search(r"state=ready\. Use one of: .*edge", nodeyard("list nodes state=ready", 2))
    assert "web1" in nodeyard("list nodes state=unknown")


def test_import_and_export(nodeyard, tmp_path):
    (good := tmp_path / "good").write_text("name;address\nnew;192.0.2.7\n")
    (bad := tmp_path / "bad").write_text("name;port\nother;ssh\n")
    assert "Would import: 1 new" in nodeyard(f"import {good} --plan")
    assert "Nothing was imported" in nodeyard(f"import {bad}", 1)
    assert Node.objects.count() == 2
    nodeyard(f"import {good}")
    good.write_text(nodeyard("export"))
    assert json.loads(nodeyard(f"import {good} --json"))["changed"] is False
    assert json.loads(nodeyard("export audit").splitlines()[-1])["target"] == "new"


def test_an_import_says_which_option_answers_its_question(nodeyard, tmp_path):
    (file := tmp_path / "hosts").write_text("Server Name,Management IP,Role\nnew,192.0.2.7,Kubernetes\n")

    def asked(options=""):
        _, errors = nodeyard.start(shlex.split(f"import {file} {options}")).communicate(timeout=60)
        return " ".join(re.findall(r"Pass (.*)\. The choices", errors))

    options = asked()
    assert options == "--column 'Server Name=name' --column 'Management IP=address'"
    assert asked(options) == "--role Kubernetes=CHOICE"
    said = nodeyard(shlex.split(f"import {file} {options} --role Kubernetes=control-plane"))
    assert "role: control-plane" in said
    assert Node.objects.get(address="192.0.2.7").role == "control-plane"

    file.write_text("[edge]\nnew ansible_port=23\n[nfs]\nfiler\n")
    said = nodeyard(f"import {file} --group edge=worker --group nfs=none --plan")
    assert "port: 22 -> 23; role: control-plane -> worker" in said
    assert "0 new, 1 changed, 0 unchanged, 1 skipped." in said


def test_real_ansible_reads_the_dynamic_inventory_and_what_it_prints_imports(nodeyard, tmp_path):
    Node.objects.filter(name="web2").update(cluster=Cluster.objects.get(), role="control-plane", port=2222)
    programs = Path(sys.executable).parent
    environment = nodeyard.environment | {
        "HOME": str(tmp_path),
        "LC_ALL": "C.UTF-8",
        "PYTHONPATH": str(CHECKOUT),
    }
    command = [programs / "ansible-inventory", "--list", "--inventory", programs / "nodeyard-inventory"]
    done = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True
    )
    listed = json.loads(done.stdout)
    assert "[WARNING]" not in done.stderr
    assert [listed[group]["hosts"] for group in ("kube_node", "kube_control_plane", "cluster_prod")] == [
        ["web1"],
        ["web2"],
        ["web2"],
    ]

    (file := tmp_path / "list.json").write_text(done.stdout)
    Node.objects.all().delete()
    nodeyard(f"import {file}")
    found = Node.objects.order_by("name").values_list("name", "role", "port", "via__name", "labels")
    assert list(found) == [
        ("web1", "worker", 1, "bastion", {"rack": "a1"}),
        ("web2", "control-plane", 2222, "bastion", {"rack": "a1"}),
    ]


@pytest.mark.parametrize(("changed", "status"), [(False, 0), (True, 5)])
def test_a_check_that_finds_drift_has_its_own_exit_status(nodeyard, changed, status):
    Node.objects.update(cluster=Cluster.objects.get())
    process = nodeyard.start("run check web1")
    samples.end(next_run(), changed=changed)
    ended(process, status)


def test_a_workflows_own_options_come_first_in_its_help(nodeyard):
    options = re.findall(r"(?m)^  (--[\w-]+)", nodeyard("run convert --help"))
    assert options[:2] == ["--mode", "--pool"]
    assert options.index("--autonomy") < options.index("--timeout") < options.index("--cluster")
