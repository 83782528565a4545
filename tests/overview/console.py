"""An admin at the overview, in Chromium. Runs are really carried out, by a worker in the test's process."""

import re
import time

from django.test import override_settings

from controlplane.actions import issue_token
from provisioning import tasks
from provisioning.engine.lease import claimable
from provisioning.engine.models import UNFINISHED, Run
from tests.api.client import LocalApi
from tests.browser.samples import SHELL


def work():
    """Until every run has ended."""
    deadline = time.monotonic() + 600
    while Run.objects.filter(state__in=UNFINISHED).exists():
        assert time.monotonic() < deadline, list(Run.objects.values_list("workflow", "state", "waiting_for"))
        for run_id in list(claimable().values_list("pk", flat=True)):
            # No thread renews the lease here, and one check can wait long for a member that is frozen.
            with override_settings(NODEYARD_LEASE_SECONDS=600):
                tasks.work_on_run(run_id)
        time.sleep(0.1)


class WorkingApi(LocalApi):
    def finish(self, run_id, *arguments, **options):
        work()
        return super().finish(run_id, *arguments, **options)


class Console:
    def __init__(self, visitor, admin):
        self.visitor, self.page = visitor, visitor.page
        self.api = WorkingApi("", issue_token(admin, actor=SHELL))
        self.cleared = set()

    def alerts(self, kind):
        self.visitor.go("/")
        return self.page.locator(f'#attention li[data-kind="{kind}"]')

    def text(self, kind):
        return " ".join(self.alerts(kind).all_inner_texts())

    def clear(self, kind, button, then=None):
        """Press the alert's button, call `then` on the page that it leads to, and see the alert go."""
        shown = self.alerts(kind)
        assert shown.count(), f"no {kind} among {self.page.locator('#attention li').all_inner_texts()}"
        control = shown.first.locator(".button, button")
        assert control.all_inner_texts() == ([button] if button else []), shown.first.inner_text()
        if button:
            self._click(control)
        if then:
            then()
        assert self.text(kind) == ""
        self.cleared.add(kind)

    def run(self, values=None):
        """Submit the workflow's form that is open, and start its plan if it makes one."""
        self.visitor.fill(values or {})
        self._click(self.page.locator("main form button.primary"))
        if self._finish()["plan"]:
            self.start_plan()

    def start_plan(self):
        self.page.reload()
        if (prompt := self.page.locator("label[for=typed-name]")).count():
            self.page.fill("#typed-name", re.match("Type (.*) to confirm", prompt.inner_text())[1])
        self._click(self.page.get_by_role("button", name=re.compile("^Start ")))
        self._finish()

    def _finish(self):
        found = re.search(r"/runs/(\d+)/$", self.page.url)
        assert found, self.page.locator("main").inner_text()
        self.page.goto("about:blank")  # or it would poll all the while
        run = self.api.finish(int(found[1]))
        self.visitor.go(found[0])
        return run

    def _click(self, control):
        with self.page.expect_navigation():
            control.first.click()
