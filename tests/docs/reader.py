"""Follows a page as a reader would: block by block in one shell, with real values for the examples."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.docs.pages import GUIDES, NOT_RUN, blocks_of
from tests.support.installation import CHECKOUT

EXAMPLE = re.compile(r"192\.0\.2\.\d+|example\.com|:8000\b|\b(PLAN_ID|RUN_ID|SNAPSHOT_NAME)\b")


def follows(*guides):
    """Declare the guides that a test follows. test_pages.py requires such a test for every guide."""

    def declare(test):
        test.guides = guides
        return test

    return declare


def substitute(text, values):
    """Replace whole words in one pass, so that a replacement is never replaced again."""
    examples = "|".join(map(re.escape, sorted(values, key=len, reverse=True)))
    return re.sub(rf"(?<!\w)({examples})(?!\w)", lambda found: values[found[0]], text) if values else text


def names(**hosts):
    """Map the guides' example names and addresses to those of lab hosts."""
    values = {}
    for example, host in hosts.items():
        address = f"192.0.2.{1 if example.startswith('cp') else 2}{example[-1]}"
        values |= {example: host.name, address: host.address}
    return values


class Shell:
    """Runs each script in a new bash, and carries variables and functions over to the next script."""

    def __init__(self, folder, **environment):
        self.folder, self._state = folder, folder / ".shell-state"
        self.environment = {
            "HOME": str(folder),
            "PATH": f"{folder / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONPATH": str(CHECKOUT),
            "LC_ALL": "C.UTF-8",
        } | environment
        self.state = ""

    def run(self, script):
        # A reader's shell goes on after a check that finds drift, which exits with 5.
        patient = re.sub(r"(?m)^nodeyard run check .*", r"\g<0> || [ $? = 5 ]", script)
        wrapped = f'{self.state}\nset -a\n{patient}\n{{ export -p; declare -f; }} >"{self._state}"'
        done = subprocess.run(
            ["bash", "-eu", "-o", "pipefail", "-c", wrapped],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=1500,
            check=False,
        )
        print(f"$ {script}{done.stdout}")
        assert done.returncode == 0, f"Exit status {done.returncode} from:\n{script}\n{done.stdout}"
        self.state = self._state.read_text()
        return done.stdout


class Guide:
    def __init__(self, name, shell, values):
        self.shell, self.values = shell, values
        self.remaining = [block for block in blocks_of(GUIDES[name]) if block.key not in NOT_RUN]

    def run(self, *, until=None):
        """Run the blocks before the heading `until`, or all remaining blocks. Return what they printed."""
        count = [block.heading for block in self.remaining].index(until) if until else len(self.remaining)
        return "".join(self._run(self.remaining.pop(0)) for _ in range(count))

    def _run(self, block):
        script = substitute(block.script, self.values)
        assert not EXAMPLE.search(script), f"The test has no value for an example in:\n{script}"
        self.values.pop("PLAN_ID", None)
        output = self.shell.run(script)
        if plan := re.search(r"--from-plan (\d+)", output):
            self.values["PLAN_ID"] = plan[1]
        return output


class Reader:
    """A user with a shell on the machine of a running Nodeyard."""

    def __init__(self, installation, folder):
        self.installation, self.api, self.finished = installation, installation.api(), set()
        settings = {k: v for k, v in installation.environment.items() if k.startswith("NODEYARD_")}
        self.shell = Shell(folder, **settings)
        self.values = {"http://127.0.0.1:8000": installation.url}
        self.set_up_state = ""

    def set_up(self, private_key):
        self._write(".ssh/id_ed25519", private_key)
        self.follow("set-up")
        self.set_up_state = self.shell.state

    def use_kubeconfig(self, kubeconfig):
        self._write(".kube/config", kubeconfig)

    @contextmanager
    def open(self, name, values=None):
        """Start from the shell that the set-up guide left. The test must run all of the guide's blocks."""
        self.shell.state = self.set_up_state
        guide = Guide(name, self.shell, self.values | (values or {}))
        yield guide
        assert not guide.remaining, f"The test did not run all blocks of {name}."
        self.finished.add(name)

    def follow(self, name, values=None):
        with self.open(name, values) as guide:
            return guide.run()

    def _write(self, path, text):
        file = self.shell.folder / path
        file.parent.mkdir(exist_ok=True)
        file.write_text(text)
