"""`make demo`: a Nodeyard with a lab cluster and spare hosts, until Ctrl-C removes them all."""

import argparse
import shlex
import shutil
import signal
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.lab import DEFAULT_KUBERNETES, Lab, LabError, Mirror, binaries, build, why_unavailable
from tests.support.installation import Installation
from tests.support.yard import Yard

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
SHELL_FOLDER = Path(".demo")
GUIDE = """
Nodeyard is running with a real cluster named lab and three spare hosts.

To use the web interface, open this link within an hour and press Sign in:

    {link}

To use `nodeyard` and `kubectl`, open a second terminal in this folder and run:

    . .demo/env
    nodeyard list nodes

docs/tutorial.md takes you through a join, a repair, a conversion to an edge node and a reset.

YurtHub is a stand-in in this demo (see docs/lab.md). Press Ctrl-C to remove the hosts and all data.
"""


def say(text):
    print(text, flush=True)


def stop(*_):
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)  # a second Ctrl-C must not cut the clean-up short
    sys.exit(0)


def write_shell_settings(stack, installation, token, cluster):
    """Write the file that points a second terminal at the demo."""
    SHELL_FOLDER.mkdir(mode=0o700, exist_ok=True)
    stack.callback(shutil.rmtree, SHELL_FOLDER.absolute(), ignore_errors=True)
    kubeconfig = installation.folder / "kubeconfig"
    kubeconfig.write_bytes(cluster.control_plane.read("/etc/kubernetes/admin.conf"))
    variables = {
        "NODEYARD_URL": installation.url,
        "NODEYARD_TOKEN": token,
        "NODEYARD_HOME": installation.home,
        "KUBECONFIG": kubeconfig,
    }
    lines = [f"export {name}={shlex.quote(str(value))}" for name, value in variables.items()]
    programs = shlex.quote(f"{Path(sys.executable).parent}:{kubectl_folder(installation.folder)}")
    lines += [f'export PATH={programs}:"$PATH"', "unset NODEYARD_URL_FILE NODEYARD_TOKEN_FILE", ""]
    (SHELL_FOLDER / "env").write_text("\n".join(lines))


def kubectl_folder(parent):
    """Make a folder with only the lab's kubectl, so that its kubeadm stays off the user's PATH."""
    (folder := parent / "bin").mkdir()
    (folder / "kubectl").symlink_to(binaries() / "kubectl")
    return folder


def set_up(stack):
    say("Building the lab's disk image. The first time, this takes a few minutes.")
    build()
    lab, mirror = stack.enter_context(Lab()), stack.enter_context(Mirror())
    mirror.add_kubernetes(DEFAULT_KUBERNETES)
    mirror.add_yurthub("v1.7.0")

    say("Starting a cluster and three spare hosts.")
    cluster = lab.cluster()
    cluster.install_openyurt()
    hosts = [*lab.hosts(2), lab.host(kubernetes=None)]
    workers = {f"worker{number}": host for number, host in enumerate(hosts, 1)}

    say("Starting Nodeyard and adopting the cluster.")
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nodeyard-demo-")))
    installation = stack.enter_context(Installation(folder, MIRROR_URL=mirror.url))
    installation.serve()
    yard = Yard(installation.api(), lab)
    yard.adopt(cluster)
    for name, host in workers.items():
        yard.enter(host, name=name)
    yard.api.run("probe", *workers)

    write_shell_settings(stack, installation, yard.api.token, cluster)
    say(GUIDE.format(link=installation.command("sign-in-link", "admin").stdout.strip()))
    return installation


def main():
    argparse.ArgumentParser("python -m tests.demo", description=__doc__).parse_args()
    if reason := why_unavailable():
        return f"The demo needs the lab, which runs hosts in containers. {reason}"
    for number in STOP_SIGNALS:
        signal.signal(number, stop)
    try:
        with ExitStack() as stack:
            installation = set_up(stack)
            installation.server.wait()
            return f"Nodeyard stopped unexpectedly:\n{installation.output}"
    except LabError as error:
        return f"The lab failed: {error}"


if __name__ == "__main__":
    sys.exit(main())
