import os

import pytest


def require(why_not):
    """Skip for this reason, if there is one; but where everything must run, as in CI, fail."""
    if why_not:
        (pytest.fail if os.environ.get("NODEYARD_REQUIRE_LAB") == "1" else pytest.skip)(why_not)
