"""A stack that is never reached, and machines in it."""

import yaml

from nodes.hardware.models import Hardware
from tests.api.client import key_pair


def kubeconfig(cluster=(), user=()):
    return yaml.safe_dump(
        {
            "current-context": "x",
            "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1", **dict(cluster)}}],
            "users": [{"name": "u", "user": {"token": "a-stack-token", **dict(user)}}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        }
    )


def fill(api, count=3):
    """Machines m1, m2 and so on, at 127.5.0.N, as if they had been pushed."""
    api.add("credentials", name="deploy", username="deploy", private_key=key_pair()[0])
    urls = {"image_url": "http://127.0.0.1:1/os.raw", "metadata_url": "http://127.0.0.1:1"}
    api.add("stacks", name="dc", kubeconfig=kubeconfig(), **urls)
    for n in range(1, count + 1):
        interfaces = [{"mac": f"52:54:00:ab:00:{n:02x}", "ip": f"127.5.0.{n}/24"}]
        api.add("hardware", name=f"m{n}", interfaces=interfaces, disks=["/dev/sda"], labels={"rack": "a1"})
    Hardware.objects.update(pushed_edition=1)
