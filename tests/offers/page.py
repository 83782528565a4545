"""A page's HTML, and what a browser would send from its forms."""

from dataclasses import dataclass, field
from html.parser import HTMLParser

VOID = {"br", "col", "hr", "img", "input", "link", "meta"}


@dataclass(eq=False)
class Element:
    tag: str
    attributes: dict
    parent: "Element | None" = field(default=None, repr=False)
    children: list = field(default_factory=list, repr=False)

    def get(self, name, default=None):
        return self.attributes.get(name, default)

    def all(self, *tags):
        for child in self.children:
            if isinstance(child, Element):
                if not tags or child.tag in tags:
                    yield child
                yield from child.all(*tags)

    @property
    def raw_text(self):
        return "".join(child if isinstance(child, str) else child.raw_text for child in self.children)

    @property
    def text(self):
        return " ".join(self.raw_text.split())

    @property
    def name(self):
        """As a screen reader would say it."""
        return self.get("aria-label") or self.text

    def inside(self, tag):
        return self.parent and (self.parent if self.parent.tag == tag else self.parent.inside(tag))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.root = self._open = Element("", {})
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        element = Element(tag, {name: value or "" for name, value in attributes}, self._open)
        self._open.children.append(element)
        if tag not in VOID:
            self._open = element

    def handle_endtag(self, tag):
        if closed := self._open if self._open.tag == tag else self._open.inside(tag):
            self._open = closed.parent

    def handle_data(self, data):
        self._open.children.append(data)

    @property
    def text(self):
        return next(self.root.all("main"), self.root).text

    def by_id(self, name):
        return next((one for one in self.root.all() if one.get("id") == name), None)

    def field(self, label):
        labels = {one.text.rstrip(":"): one for one in self.root.all("label")}
        assert label in labels, f"no field {label} among {list(labels)}"
        found = labels[label]
        return self.by_id(found.get("for")) if found.get("for") else next(found.all("input"))

    def form_of(self, control):
        return self.by_id(control.get("form")) if control.get("form") else control.inside("form")

    def submission(self, form, typed):
        """The form's values once these have been typed into the fields with those labels."""
        entered = {self.field(label): value for label, value in typed.items()}
        values = {}
        for control in self.root.all("input", "select", "textarea"):
            if self.form_of(control) is form and control.get("name") and control.get("disabled") is None:
                value = entered.pop(control) if control in entered else value_of(control)
                assert value or control.get("required") is None, f"{control.get('name')} must be filled in"
                if control.tag == "select":
                    assert value in [one.get("value") for one in control.all("option")], value
                if isinstance(value, bytes):  # a file
                    values[control.get("name")] = value
                elif value is not False:
                    values[control.get("name")] = "on" if value is True else value.replace("\n", "\r\n")
        assert not entered, f"not in this form: {list(entered)}"
        return values


def value_of(control):
    if control.tag == "textarea":
        return control.raw_text.removeprefix("\n")
    if control.tag == "select":
        options = list(control.all("option"))
        return next((one for one in options if one.get("selected") is not None), options[0]).get("value")
    if control.get("type") == "checkbox":
        return control.get("checked") is not None
    return control.get("value", "")
