import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from controlplane.accounts.models import Role
from controlplane.actions import add_user, issue_sign_in_link
from tests.browser import samples
from tests.browser.visitor import Visitor
from tests.support.requirements import require

QUIET = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
)


@pytest.fixture
def chromium(monkeypatch):
    """One for each test: while Playwright's event loop runs, Django takes this thread for an async one."""
    program = shutil.which("chromium")
    require(program is None and "there is no chromium on the PATH")
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    expect.set_options(timeout=30_000)  # the default of 5 s is too short beside lab tests
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def admin(db):
    return add_user("alice", Role.ADMIN, actor=samples.SHELL)


@pytest.fixture
def signed_in(client, admin):
    client.force_login(admin)
    return client


@pytest.fixture
def inventory(db):
    return samples.inventory()


@pytest.fixture
def visitor(live_server, admin, chromium):
    """An admin in Chromium, on a server without a worker: the test plays the worker's part."""
    visitor = Visitor(chromium, live_server.url)
    visitor.sign_in(issue_sign_in_link(admin, actor=samples.SHELL))
    yield visitor
    assert visitor.complaints == []
