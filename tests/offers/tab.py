"""A browser's tab without scripts: it can only follow the links and press the buttons that a page shows."""

from urllib.parse import urljoin

from tests.offers.page import Page


class Tab:
    """`session` is one of requests', or anything with the same `get` and `post`."""

    def __init__(self, session, url):
        self.session, self.url = session, url

    def go(self, path):
        self._show(self.session.get(urljoin(self.url, path)))

    def follow(self, name):
        self.go(self._only("a", name).get("href"))

    def press(self, name, typed=None):
        button = self._only("button", name)
        form = self.page.form_of(button)
        assert form.get("method") == "post"
        url = urljoin(self.url, button.get("formaction") or form.get("action", ""))
        values = self.page.submission(form, typed or {})
        files = {name: values.pop(name) for name in list(values) if isinstance(values[name], bytes)}
        self._show(self.session.post(url, values, **({"files": files} if files else {})))

    def _only(self, tag, name):
        shown = list(next(self.page.root.all("main"), self.page.root).all(tag))
        found = [one for one in shown if one.name == name]
        assert found, f"{self.url} has no {name} among {[one.name for one in shown]}\n{self.page.text[:3000]}"
        assert len({(one.get("href"), one.get("formaction")) for one in found}) == 1, found
        return found[0]

    def _show(self, response):
        self.url, self.page = response.url, Page(response.text)
        assert response.status_code == 200, f"{self.url}: {response.status_code} {self.page.text[:3000]}"
