"""A host's disk: an overlay on the shared tree, with the files that make it one particular machine."""

import json
import os
import shutil
import uuid
from pathlib import Path

from .images import INTERPRETER, pause_archive
from .network import pod_range
from .releases import node_layer
from .rootfs import client_key, generate_key, rootfs
from .settings import FILES, GO_ENVIRONMENT, USERNAME
from .system import LabError, run, write

HOST_KEY = "etc/ssh/ssh_host_ed25519_key"
NOT_ON_MINIMAL_HOSTS = ("python*", "py3*", "pydoc*", "pdb*", "pygettext*", "curl", "wcurl", "wget")


def create(home: Path, number: int, address: str, kubernetes: str | None, minimal: bool) -> None:
    layers = [node_layer(kubernetes), rootfs()] if kubernetes else [rootfs()]
    for name in ("upper", "work", "root"):
        (home / name).mkdir()
    (home / "upper").chmod(0o755)  # it gives the host's / its mode
    write(home / "layers", ":".join(map(str, layers)))
    run("cp", "-a", rootfs() / "var", home / "var")  # containerd's overlays cannot sit on another overlay
    mount(home)

    root = home / "root"
    _copy_tree(FILES / "host", root)
    environment = f"[Manager]\nDefaultEnvironment={' '.join(GO_ENVIRONMENT)}\n"
    write(root / "etc/systemd/system.conf.d/lab.conf", environment)
    if kubernetes:
        _copy_tree(FILES / "kubelet", root)
    (root / "etc/apt/sources.list").unlink()  # a test that needs packages adds a repository in the lab
    _give_identity(root, home.name, address)
    _prepare_for_pods(root, number)
    python = (root / "usr/bin/python3").resolve()
    if minimal:
        shutil.copy(python, root / INTERPRETER)
        for pattern in NOT_ON_MINIMAL_HOSTS:
            for program in root.glob(f"usr/bin/{pattern}"):
                program.unlink()
    else:
        (root / INTERPRETER).symlink_to(f"../bin/{python.name}")


def _copy_tree(source: Path, root: Path) -> None:
    # Modes are set here, because those of a checkout follow its owner's umask.
    for path in source.rglob("*"):
        if path.is_file():
            text = path.read_text()
            write(root / path.relative_to(source), text, 0o755 if text.startswith("#!") else 0o644)


def _give_identity(root: Path, name: str, address: str) -> None:
    write(root / "etc/hostname", f"{name}\n")
    write(root / "etc/hosts", f"127.0.0.1 localhost\n{address} {name}\n")
    write(root / "etc/machine-id", f"{uuid.uuid4().hex}\n", 0o444)
    generate_key(root / HOST_KEY)
    write(root / f"home/{USERNAME}/.ssh/authorized_keys", client_key().with_suffix(".pub").read_text())
    run("chroot", root, "chown", "-R", f"{USERNAME}:", f"/home/{USERNAME}/.ssh")
    (root / f"home/{USERNAME}/.ssh").chmod(0o700)


def _prepare_for_pods(root: Path, number: int) -> None:
    ipam = {"type": "host-local", "subnet": pod_range(number), "routes": [{"dst": "0.0.0.0/0"}]}
    plugin = {"type": "ptp", "ipam": ipam}
    network = {"cniVersion": "0.4.0", "name": "lab", "plugins": [plugin]}
    write(root / "etc/cni/net.d/10-lab.conflist", json.dumps(network))
    (root / "opt/lab").mkdir()
    shutil.copy(pause_archive(), root / "opt/lab/pause.tar")
    (root / "etc/systemd/system/multi-user.target.wants/lab-images.service").symlink_to(
        "../lab-images.service"
    )


def mount(home: Path) -> None:
    if not os.path.ismount(home / "root"):
        options = f"lowerdir={(home / 'layers').read_text()},upperdir={home}/upper,workdir={home}/work"
        run("mount", "-t", "overlay", "overlay", "-o", options, home / "root")


def erase(home: Path) -> None:
    run("umount", "--lazy", home / "root")
    run("rm", "-rf", "--one-file-system", *(home / name for name in ("upper", "work", "root", "var")))


def destroy(home: Path) -> None:
    if os.path.ismount(home / "root"):
        run("umount", "--lazy", home / "root")
    result = run("rm", "-rf", "--one-file-system", home, check=False)
    if result.returncode and home.exists():
        raise LabError(f"Could not remove {home}: {result.stderr.decode()}")
