"""Drawing an etcd topology as text, for a plan."""

from collections.abc import Sequence
from itertools import zip_longest


def draw(
    title: str, control_planes: Sequence[str], members: Sequence[tuple[str, str]], *, stacked: bool
) -> str:
    """Each member is the name of its host and the form that it runs in."""
    servers = [f"API server on {name}" for name in control_planes]
    width = max(map(len, servers), default=0)
    by_host = {host: f"etcd on {host} ({form})" for host, form in members}
    if len(servers) == len(by_host) == 1:
        rows = [f"{servers[0]} ----> {''.join(by_host.values())}"]
    elif stacked:
        rows = [
            f"{server:<{width}} ----> {by_host.get(name, '?')}"
            for server, name in zip(servers, control_planes, strict=True)
        ]
    else:
        rows = [
            f"{server:<{width}} {'--' if server else '  '}+{'->' if member else ''} {member}".rstrip()
            for server, member in zip_longest(servers, by_host.values(), fillvalue="")
        ]
    return f"{title}\n" + "".join(f"  {row}\n" for row in rows)
