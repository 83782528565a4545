"""`make demo`: a Nodeyard with a lab cluster and spare hosts, until Ctrl-C. Nothing stays behind."""

import signal
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.lab import DEFAULT_KUBERNETES, Lab, LabError, Mirror, build, why_unavailable
from tests.support.installation import Installation
from tests.support.yard import Yard

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
GUIDE = """
Nodeyard is running with a real cluster named lab. Open this within an hour, and press Sign in:

    {link}

Things to try:

  1. Open {ready}, read the plan for `join` to the cluster lab, and start it.
  2. Convert it to an edge node, revert it, and reset it.
  3. Join {bare}, which has no Kubernetes: Nodeyard installs kubeadm and the kubelet.
  4. See who did what on the audit page.

The same from a script:

    curl {url}/api/v1/runs/ -H 'Authorization: Bearer {token}' \\
        -H 'Content-Type: application/json' \\
        -d '{{"workflow": "join", "nodes": ["{other}"], "cluster": "lab"}}'

What the cluster itself says:

    {python} -m tests.lab ssh {control_plane} sudo kubectl --kubeconfig /etc/kubernetes/admin.conf get nodes

YurtHub is a stand-in here (see docs/lab.md). Ctrl-C removes the hosts and all data.
"""


def say(text):
    print(text, flush=True)


def stop(*_):
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)  # a second Ctrl-C must not cut the clean-up short
    sys.exit(0)


def set_up(stack):
    say("Building what the lab lacks; the first time, that takes a few minutes.")
    build()
    lab, mirror = stack.enter_context(Lab()), stack.enter_context(Mirror())
    mirror.add_kubernetes(DEFAULT_KUBERNETES)
    mirror.add_yurthub("v1.7.0")

    say("Starting a cluster and three spare hosts.")
    cluster = lab.cluster()
    cluster.install_openyurt()
    ready, other, bare = *lab.hosts(2), lab.host(kubernetes=None)

    say("Starting Nodeyard and adopting the cluster.")
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nodeyard-demo-")))
    installation = stack.enter_context(Installation(folder, MIRROR_URL=mirror.url))
    installation.serve()
    yard = Yard(installation.api(), lab)
    yard.adopt(cluster)
    for host in (ready, other, bare):
        yard.enter(host)
    yard.api.run("probe", ready.name, other.name, bare.name)

    guide = GUIDE.format(
        link=installation.command("sign-in-link", "admin").stdout.strip(),
        url=installation.url,
        token=yard.api.token,
        python=sys.executable,
        control_plane=cluster.control_plane.name,
        ready=ready.name,
        other=other.name,
        bare=bare.name,
    )
    say(guide)
    return installation


def main():
    if reason := why_unavailable():
        return f"The demo runs on the lab. {reason}"
    for number in STOP_SIGNALS:
        signal.signal(number, stop)
    try:
        with ExitStack() as stack:
            installation = set_up(stack)
            installation.server.wait()
            return f"Nodeyard stopped by itself:\n{installation.output}"
    except LabError as error:
        return f"The lab failed: {error}"


if __name__ == "__main__":
    sys.exit(main())
