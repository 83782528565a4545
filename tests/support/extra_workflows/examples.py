"""The Python examples in the manual, loaded as they are printed."""

import re
from pathlib import Path

from provisioning.workflows.base.params import Params
from provisioning.workflows.base.scope import Scope
from provisioning.workflows.base.workflow import Workflow

PAGE = Path(__file__).parents[3] / "docs/adding-a-workflow.md"
EXAMPLES = {"__name__": __name__}
for block in re.findall(r"(?ms)^```python\n(.*?)^```$", PAGE.read_text()):
    exec(block, EXAMPLES)


class Backlog(Workflow[Params, Scope]):
    """Run the manual's example of a step."""

    name = "backlog"
    needs_cluster = needs_adopted_cluster = False

    def steps(self, params, scope, run):
        return [EXAMPLES["SetBacklog"](1234)]
