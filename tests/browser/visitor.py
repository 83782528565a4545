"""A person at a browser, who finds things by what they are called on the page."""

import re

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

ENDED = re.compile("succeeded|failed|cancelled")


class Visitor:
    def __init__(self, browser, url):
        self.url = url
        # Without a GPU, a spinner takes the processor from the lab.
        self.page = browser.new_page(viewport={"width": 1280, "height": 800}, reduced_motion="reduce")
        self.complaints = []  # console errors, which include CSP violations, and requests to other sites
        self.seen = []  # every page as it was left, for tests that look for leaked secrets
        self.page.on("console", self._note_message)
        self.page.on("pageerror", lambda error: self.complaints.append(str(error)))
        self.page.on("request", self._note_request)

    def _note_message(self, message):
        is_refused_form = re.search(r"status of (400|409)", message.text)
        if message.type == "error" and not is_refused_form:
            self.complaints.append(f"{self.page.url}: {message.text}")

    def _note_request(self, request):
        if not request.url.startswith((self.url, "data:")):
            self.complaints.append(f"a request to {request.url}")

    def go(self, path):
        response = self.page.goto(self.url + path)
        assert response.ok, f"{path}: {response.status}"
        self.seen.append(self.page.content())

    def sign_in(self, link):
        self.go(link)
        self.press("Sign in")

    def follow(self, name):
        self._leave_by(self.page.get_by_role("link", name=name, exact=True))

    def press(self, name):
        self._leave_by(self.page.get_by_role("button", name=name, exact=True))

    def _leave_by(self, control):
        self.seen.append(self.page.content())
        with self.page.expect_navigation():
            control.first.click()

    def unfold(self, title):
        self.page.locator("summary", has_text=title).click()

    def field(self, label):
        return self.page.get_by_label(re.compile(rf"^\s*{re.escape(label)}$"))

    def fill(self, values):
        for label, value in values.items():
            self.field(label).fill(value)

    def serious_findings(self):
        self.page.locator("main details:not(.entry + .entry)").evaluate_all(
            "all => all.forEach(one => one.open = true)"
        )
        violations = Axe().run(self.page).response["violations"]
        return [
            (one["id"], one["nodes"][0]["html"][:200])
            for one in violations
            if one["impact"] in ("serious", "critical")
        ]

    @property
    def run_state(self):
        return self.page.locator("h1 .state")

    def watch_to_the_end(self, state="succeeded"):
        expect(self.run_state).to_have_text(ENDED, timeout=240_000)
        expect(self.page.locator("#poll[hx-get]")).to_have_count(0)
        assert self.run_state.inner_text() == state, self.page.locator("main").inner_text()
