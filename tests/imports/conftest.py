from tests.api.conftest import api, fleet, racks  # noqa: F401
