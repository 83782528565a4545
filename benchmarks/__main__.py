import argparse
import tempfile
from pathlib import Path

from benchmarks import batches, fleet, hosts, joins, server
from benchmarks.figures import HEADING

GROUPS = {
    "join": joins.beside_the_floor,
    "rivals": joins.beside_rivals,
    "repeat": joins.without_a_change,
    "far": joins.over_a_slow_link,
    "thin": joins.over_a_thin_link,
    "crowded": joins.into_a_large_cluster,
    "check": hosts.check_with_silent_hosts,
    "runs": hosts.many_runs,
    "log": hosts.log_line,
    "requests": batches.requests,
    "turns": batches.turns,
    "pages": fleet.pages,
    "webhooks": server.webhooks,
    "import": server.imports,
    "diff": server.diff,
    "idle": server.idle,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks")
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"by default all of: {', '.join(GROUPS)}")
    names = parser.parse_args().groups or list(GROUPS)
    if unknown := set(names) - GROUPS.keys():
        parser.error(f"there is no group {min(unknown)}")
    print(HEADING)
    for name in names:
        with tempfile.TemporaryDirectory(prefix="nodeyard-bench-") as folder:
            for figure in GROUPS[name](Path(folder)):
                print(figure, flush=True)


main()
