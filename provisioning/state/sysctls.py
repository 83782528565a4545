"""The kernel settings that systemd applies when a host boots."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from provisioning.state.unit_environment import Sourced

# A file hides a file of the same name in the folders before its own.
FOLDERS = ("/usr/lib/sysctl.d", "/usr/local/lib/sysctl.d", "/run/sysctl.d", "/etc/sysctl.d")
PATTERNS = [f"{folder}/*.conf" for folder in FOLDERS]
ALIASES = {"net.ipv4.conf.all.forwarding": "net.ipv4.ip_forward"}


def at_boot(name: str, files: Mapping[str, str]) -> Sourced | None:
    """Return the setting's value from the file that wins, or None if no file sets it."""
    by_name = {
        PurePosixPath(path).name: path for folder in FOLDERS for path in files if path.startswith(folder)
    }
    exact = by_pattern = None
    for _, path in sorted(by_name.items()):
        for key, value in re.findall(r"(?m)^[ \t]*-?([^\s#;=]+)[ \t]*=[ \t]*(\S*)", files[path]):
            key = key.replace("/", ".")
            if ALIASES.get(key, key) == name:
                exact = Sourced(value, path)
            elif fnmatchcase(name, key):
                by_pattern = Sourced(value, path)
    return exact or by_pattern
