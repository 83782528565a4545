"""Container images, made here because the hosts reach no registry."""

import hashlib
import io
import json
import re
import tarfile
from pathlib import Path

from .releases import SERVER_PROGRAMS, binaries, release_dir, servers
from .rootfs import rootfs
from .settings import FILES, LAB_DIR, PAUSE_IMAGE
from .system import build_once, run

# kubeadm's preflight wants the tag of its own release to be present.
PAUSE_TAGS = ["registry.k8s.io/pause:3.9", PAUSE_IMAGE, "registry.k8s.io/pause:3.10.1"]
LIBC = ("lib64/ld-linux-x86-64.so.2", "lib/x86_64-linux-gnu/libc.so.6")

Image = tuple[list[str], str, dict[str, bytes]]  # tags, entry point, files


def pause_archive() -> Path:
    def fill(folder: Path) -> None:
        run("gcc", "-static", "-Os", "-s", "-o", folder / "pause", FILES / "pause.c")
        image = (PAUSE_TAGS, "/pause", {"pause": (folder / "pause").read_bytes()})
        (folder / "pause.tar").write_bytes(_archive([image]))

    recipe = hashlib.sha256((FILES / "pause.c").read_bytes() + repr(PAUSE_TAGS).encode()).hexdigest()[:8]
    return build_once(LAB_DIR / f"pause-{recipe}", fill) / "pause.tar"


def control_plane_archive(version: str) -> Path:
    """The control plane and Debian's etcd, under the tags that this kubeadm asks for."""

    def fill(folder: Path) -> None:
        libc = {path: (rootfs() / "usr/lib/x86_64-linux-gnu" / Path(path).name).read_bytes() for path in LIBC}
        programs = {name: servers(version) / name for name in SERVER_PROGRAMS}
        programs["etcd"] = rootfs() / "usr/bin/etcd"
        listed = run(
            binaries(version) / "kubeadm", "config", "images", "list", f"--kubernetes-version=v{version}"
        )
        images = []
        for tag in listed.stdout.decode().split():
            name = re.split("[/:]", tag)[-2]
            if name in programs:
                path = f"usr/local/bin/{name}"
                images.append(([tag], f"/{path}", {path: programs[name].read_bytes(), **libc}))
        (folder / "control-plane.tar").write_bytes(_archive(images))

    return build_once(release_dir(version) / "images", fill) / "control-plane.tar"


def tar_bytes(files: dict[str, bytes]) -> bytes:
    """A tar archive of executable files; the same files always give the same bytes."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.mode, entry.size = 0o755, len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def _archive(images: list[Image]) -> bytes:
    """One-layer images in the format of `docker save`."""
    members, manifest = {}, []
    for tags, entry_point, files in images:
        layer = tar_bytes(files)
        digest = hashlib.sha256(layer).hexdigest()
        config = {
            "architecture": "amd64",
            "os": "linux",
            "config": {"Entrypoint": [entry_point], "Env": ["PATH=/usr/local/bin"]},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
        }
        members[f"{digest}/layer.tar"] = layer
        members[f"{digest}.json"] = json.dumps(config).encode()
        manifest.append({"Config": f"{digest}.json", "RepoTags": tags, "Layers": [f"{digest}/layer.tar"]})
    return tar_bytes({**members, "manifest.json": json.dumps(manifest).encode()})
