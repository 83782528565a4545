"""A bridge with no uplink, and one network namespace for each host."""

from pathlib import Path

from .system import run

BRIDGE = "nodeyard0"
SUBNET = "198.18.9"  # from the range reserved for benchmarks, which no real network uses
GATEWAY = f"{SUBNET}.250"
NO_ROUTER = f"{SUBNET}.254"  # kubeadm wants a default route. Nothing owns this, so no packet leaves.
HOST_NUMBERS = range(1, 250)


def address(number: int) -> str:
    return f"{SUBNET}.{number}"


def pod_range(number: int) -> str:
    return f"10.244.{number}.0/24"


def namespace(number: int) -> str:
    return f"nodeyard{number}"


def mac(number: int) -> str:
    # Fixed, so that what peers have cached stays true when a number is used again.
    return f"02:00:00:00:09:{number:02x}"


def _veth(number: int) -> str:
    return f"nodeyard-v{number}"


def _ip(*commands: str, options: tuple[str, ...] = ()) -> None:
    run("ip", *options, "-batch", "-", input="\n".join(commands) + "\n")


def add_bridge() -> None:
    if not Path("/sys/class/net", BRIDGE).exists():
        _ip(f"link add {BRIDGE} address {mac(250)} type bridge")
    _ip(f"address replace {GATEWAY}/24 dev {BRIDGE}", f"link set {BRIDGE} up")


def remove_bridge() -> None:
    run("ip", "link", "delete", BRIDGE, check=False)


def plug(number: int) -> None:
    _ip(
        f"netns add {namespace(number)}",
        f"link add {_veth(number)} master {BRIDGE} up type veth "
        f"peer name eth0 address {mac(number)} netns {namespace(number)}",
    )
    _ip(
        "link set lo up",
        f"address add {address(number)}/24 dev eth0",
        "link set eth0 up",
        f"route add default via {NO_ROUTER}",
        options=("-netns", namespace(number)),
    )
    forget(number)  # a look-up that failed while the host was off would fail the first connections


def plug_tap(number: int) -> str:
    """Add the bridge's port for a virtual machine, and return its name."""
    _ip(f"tuntap add {_veth(number)} mode tap", f"link set {_veth(number)} master {BRIDGE} up")
    forget(number)
    return _veth(number)


def forget(number: int) -> None:
    run("ip", "neighbour", "delete", address(number), "dev", BRIDGE, check=False)


def unplug(number: int) -> None:
    run("ip", "link", "delete", _veth(number), check=False)
    run("ip", "netns", "delete", namespace(number), check=False)
