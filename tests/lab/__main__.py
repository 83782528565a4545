"""Lab hosts for work by hand. They stay until `down`."""

import argparse
import os
import sys

from . import claims
from .host import Host
from .lab import Lab, build
from .settings import DEFAULT_KUBERNETES, KEY_PATH, USERNAME
from .system import LabError


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="python -m tests.lab", description=__doc__)
    add = top.add_subparsers(dest="verb", required=True).add_parser
    add("build", help="build ahead of time").add_argument("versions", nargs="*", metavar="VERSION")

    up = add("up", help="boot new hosts")
    up.add_argument("count", nargs="?", type=int, default=1, help="how many (default: 1)")
    kind = up.add_mutually_exclusive_group()
    kind.add_argument("--kubernetes", default=DEFAULT_KUBERNETES, metavar="VERSION")
    kind.add_argument("--bare", action="store_true", help="without Kubernetes")
    kind.add_argument("--minimal", action="store_true", help="bare, and without Python or curl")

    cluster = add("cluster", help="run `kubeadm init` on a new host")
    cluster.add_argument("--kubernetes", default=DEFAULT_KUBERNETES, metavar="VERSION")
    cluster.add_argument("--cloud-provider", choices=["external"])
    cluster.add_argument("--openyurt", action="store_true", help="install what YurtHub needs")

    ssh = add("ssh", help="open a shell on a host, or run a command")
    ssh.add_argument("host", type=existing_host)
    ssh.add_argument("command", nargs=argparse.REMAINDER)

    add("off", help="cut the power; the disk stays").add_argument("hosts", nargs="+", type=existing_host)
    add("on", help="restore the power").add_argument("hosts", nargs="+", type=existing_host)
    down = add("down", help="remove hosts; by default all that no running process owns")
    down.add_argument("hosts", nargs="*", type=existing_host)
    return top


def existing_host(word: str) -> Host:
    number = word.removeprefix("node")
    if not number.isdecimal() or int(number) not in claims.taken_numbers():
        raise argparse.ArgumentTypeError(f"there is no host {word}")
    return Host(int(number))


def create(args: argparse.Namespace) -> None:
    with Lab() as lab:
        if args.verb == "up":
            hosts = lab.hosts(args.count, None if args.bare else args.kubernetes, args.minimal)
        else:
            cluster = lab.cluster(args.kubernetes, args.cloud_provider)
            if args.openyurt:
                cluster.install_openyurt()
            hosts = [cluster.control_plane]
        lab.keep()
    for host in hosts:
        print(f"{host.name}  {USERNAME}@{host.address}  key {KEY_PATH}")


def power_on(hosts: list[Host]) -> None:
    # Not through Lab, which reaps: this also ends a reboot, and must touch no other host.
    bridge = claims.hold_bridge()
    for host in hosts:
        host.power_on()
    claims.release_bridge(bridge)


def remove(hosts: list[Host]) -> None:
    with Lab():
        for number in [host.number for host in hosts] or claims.taken_numbers():
            if host := claims.take_over(number):
                host.remove()
            elif number in claims.taken_numbers():
                print(f"node{number} stays: a running process owns it.", file=sys.stderr)


def ssh(host: Host, command: list[str]) -> None:
    known_hosts = host.home / "known_hosts"
    known_hosts.write_text(f"{host.address} {host.host_key}\n")
    options = ["-F", "none", "-i", str(KEY_PATH), "-o", f"UserKnownHostsFile={known_hosts}"]
    os.execvp("ssh", ["ssh", *options, f"{USERNAME}@{host.address}", *command])


def main() -> None:
    args = parser().parse_args()
    match args.verb:
        case "build":
            build(*args.versions)
        case "up" | "cluster":
            create(args)
        case "ssh":
            ssh(args.host, args.command)
        case "on":
            power_on(args.hosts)
        case "off":
            for host in args.hosts:
                host.power_off()
        case "down":
            remove(args.hosts)


if __name__ == "__main__":
    try:
        main()
    except LabError as error:
        sys.exit(str(error))
