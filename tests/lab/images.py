"""Container images, made here because the hosts reach no registry."""

import hashlib
import io
import json
import re
import tarfile
from pathlib import Path

from .releases import SERVER_PROGRAMS, binaries, release_dir, servers
from .rootfs import rootfs
from .settings import FILES, GO_ENVIRONMENT, LAB_DIR, PAUSE_IMAGE
from .system import build_once, run

# kubeadm's preflight wants the tag of its own release to be present.
PAUSE_TAGS = ["registry.k8s.io/pause:3.9", PAUSE_IMAGE, "registry.k8s.io/pause:3.10.1"]
LIBC = ("lib64/ld-linux-x86-64.so.2", "lib/x86_64-linux-gnu/libc.so.6")
# The stand-ins' Python, off the PATH: like the real programs, they run on a minimal host too.
INTERPRETER = "usr/libexec/lab-interpreter"
TOOLS = ("openssl", "ip")

Image = tuple[list[str], str, dict[str, bytes]]  # tags, entry point, files


def pause_archive() -> Path:
    def fill(folder: Path) -> None:
        run("gcc", "-static", "-Os", "-s", "-o", folder / "pause", FILES / "pause.c")
        image = (PAUSE_TAGS, "/pause", {"pause": (folder / "pause").read_bytes()})
        (folder / "pause.tar").write_bytes(archive_of([image]))

    recipe = hashlib.sha256((FILES / "pause.c").read_bytes() + repr(PAUSE_TAGS).encode()).hexdigest()[:8]
    return build_once(LAB_DIR / f"pause-{recipe}", fill) / "pause.tar"


def pause_image() -> Image:
    return PAUSE_TAGS, "/pause", {"pause": pause_archive().with_name("pause").read_bytes()}


def python_files() -> dict[str, bytes]:
    """What the YurtHub stand-in needs in an image: the hosts' Python, `openssl` and `ip`."""
    root = rootfs()
    python = (root / "usr/bin/python3").resolve()
    programs = {INTERPRETER: python, **{f"usr/local/bin/{one}": root / "usr/bin" / one for one in TOOLS}}
    modules = [path for path in (root / "usr/lib" / python.name).rglob("*") if path.suffix in (".py", ".so")]
    linked = [path for path in (*programs.values(), *modules) if path.suffix != ".py"]
    listed = run("chroot", root, "ldd", *(f"/{path.relative_to(root)}" for path in linked)).stdout.decode()
    libraries = {name: root / "usr" / name for name in re.findall(r"(?m)\s/(lib/\S+) \(0x", listed)}
    files = programs | libraries | {str(path.relative_to(root)): path for path in modules if path.is_file()}
    contents = {name: path.read_bytes() for name, path in files.items() if not _leaves(root, path)}
    return contents | _libc() | {"usr/lib/ssl/openssl.cnf": (root / "etc/ssl/openssl.cnf").read_bytes()}


def with_libraries(programs: dict[str, str]) -> dict[str, bytes]:
    """Files of the hosts' tree with the libraries that they need. The keys are their paths in an image."""
    root, sources = rootfs(), sorted(set(programs.values()))
    listed = run("chroot", root, "ldd", *(f"/{path}" for path in sources)).stdout.decode()
    libraries = {name: f"usr/{name}" for name in re.findall(r"(?m)\s/(lib/\S+) \(0x", listed)}
    return {name: (root / path).read_bytes() for name, path in (programs | libraries).items()} | _libc()


def _leaves(root: Path, path: Path) -> bool:
    return not path.resolve().is_relative_to(root)  # a link that is absolute inside the tree


def _libc() -> dict[str, bytes]:
    return {path: (rootfs() / "usr/lib/x86_64-linux-gnu" / Path(path).name).read_bytes() for path in LIBC}


def control_plane_archive(version: str) -> Path:
    """The control plane and Debian's etcd, under the tags that this kubeadm asks for."""

    def fill(folder: Path) -> None:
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
                images.append(([tag], f"/{path}", {path: programs[name].read_bytes(), **_libc()}))
        (folder / "control-plane.tar").write_bytes(archive_of(images))

    recipe = hashlib.sha256(repr(GO_ENVIRONMENT).encode()).hexdigest()[:8]
    return build_once(release_dir(version) / f"images-{recipe}", fill) / "control-plane.tar"


def tar_bytes(files: dict[str, bytes]) -> bytes:
    """A tar archive of executable files; the same files always give the same bytes."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.mode, entry.size = 0o755, len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def layer_and_config(image: Image, architecture: str = "amd64") -> tuple[bytes, bytes]:
    _, entry_point, files = image
    layer = tar_bytes(files)
    config = {
        "architecture": architecture,
        "os": "linux",
        "config": {
            "Entrypoint": [entry_point] if entry_point else [],
            "Env": ["PATH=/usr/local/bin", *GO_ENVIRONMENT],
        },
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    return layer, json.dumps(config).encode()


def archive_of(images: list[Image]) -> bytes:
    """One-layer images in the format of `docker save`."""
    members, manifest = {}, []
    for image in images:
        layer, config = layer_and_config(image)
        digest = hashlib.sha256(layer).hexdigest()
        members |= {f"{digest}/layer.tar": layer, f"{digest}.json": config}
        manifest.append({"Config": f"{digest}.json", "RepoTags": image[0], "Layers": [f"{digest}/layer.tar"]})
    return tar_bytes({**members, "manifest.json": json.dumps(manifest).encode()})
