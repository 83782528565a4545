"""The product's settings, and the workflows that only tests have."""

from controlplane.settings import *  # noqa: F403
from controlplane.settings import INSTALLED_APPS

INSTALLED_APPS = [*INSTALLED_APPS, "tests.support.extra_workflows"]
ROOT_URLCONF = "tests.support.watched_urls"
