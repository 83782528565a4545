from tests.api.conftest import api, prod  # noqa: F401
from tests.browser.conftest import admin, chromium, inventory, signed_in, visitor  # noqa: F401
