"""haproxy in front of API servers."""

from collections.abc import Sequence

from .host import Host

CONFIGURATION = """\
global
    maxconn 500
    nbthread 1
defaults
    mode tcp
    option redispatch 1
    timeout connect 2s
    timeout check 3s
    timeout client 1h
    timeout server 1h
listen api
    bind {bind}:6443
    option httpchk GET /readyz
    # Watches on a host that lost power would otherwise hang until their clients give up.
    default-server check check-ssl verify none inter 1s fall 3 rise 1 on-marked-down shutdown-sessions
"""


def proxy_api_servers(host: Host, bind: str, control_planes: Sequence[Host]) -> None:
    """Listen on port 6443 of `bind`, now and after a boot. The API servers need not run yet."""
    servers = "".join(f"    server {one.name} {one.address}:6443\n" for one in control_planes)
    host.write("/etc/haproxy/haproxy.cfg", CONFIGURATION.format(bind=bind) + servers)
    host.sh("systemctl -q enable haproxy; systemctl restart haproxy")
