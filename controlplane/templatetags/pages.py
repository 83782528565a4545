"""Template tags and filters that format values for the pages."""

import json
import re
from datetime import datetime, timedelta

from django import template
from django.db.models import Model
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.text import capfirst

from controlplane.accounts.access import has_role_on
from controlplane.accounts.models import Role, User
from controlplane.audit.models import AuditEvent

register = template.Library()
NOTHING = "—"
UNITS = ((86400, "d"), (3600, "h"), (60, "min"))
SOON = timedelta(days=30)


@register.simple_tag(takes_context=True)
def nav_link(context: template.Context, route: str, label: str) -> str:
    url, here = reverse(route), context["request"].path
    is_current = here == url if route == "overview" else here.startswith(url)
    return format_html('<a href="{}" aria-current="{}">{}</a>', url, "page" if is_current else "false", label)


@register.simple_tag(takes_context=True)
def column(context: template.Context, key: str, label: str, classes: str = "") -> str:
    """Render a column heading. If the list can be sorted by this column, the heading is a sort link."""
    if key not in (context.get("sorts") or ()):
        return format_html('<th class="{}">{}</th>', classes, label)
    query = context["request"].GET.copy()
    order = {key: "ascending", f"-{key}": "descending"}.get(query.get("sort"), "none")
    query["sort"] = f"-{key}" if order == "ascending" else key
    query.pop("page", None)
    heading = '<th class="{}" aria-sort="{}"><a href="?{}">{}</a></th>'
    return format_html(heading, classes, order, query.urlencode(), label)


@register.filter
def has_role(user: User, role: str) -> bool:
    return user.has_role(Role(role))


@register.filter
def has_role_somewhere(user: User, role: str) -> bool:
    return user.has_role_somewhere(Role(role))


@register.filter
def operates(user: User, item: Model) -> bool:
    return has_role_on(user, Role.OPERATOR, item)


@register.filter
def administers(user: User, item: Model) -> bool:
    return has_role_on(user, Role.ADMIN, item)


@register.filter
def prose(text: object) -> str:
    """Escape a message, and render the text between backticks as code."""
    parts = re.split(r"`([^`\n]+)`", str(text))
    pieces = (format_html("<code>{}</code>", part) if n % 2 else part for n, part in enumerate(parts))
    return format_html_join("", "{}", ((piece,) for piece in pieces))


@register.filter
def capital(text: object) -> str:
    """Capitalize the first letter as `capfirst` does, but leave "etcd" in lower case."""
    return str(text) if str(text).startswith("etcd") else capfirst(str(text)) or ""


@register.filter
def shown(value: object) -> str:
    if value is None or value in ("", [], {}):
        return NOTHING
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(shown, value))
    if isinstance(value, dict):
        return ", ".join(f"{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in value.items())
    return str(value)


@register.filter
def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


@register.filter
def is_document(value: object) -> bool:
    return isinstance(value, str) and "\n" in value


@register.filter
def entries(mapping: dict[str, object]) -> list[tuple[str, object]]:
    """Return a mapping's items. In a template, `mapping.items` would first look up a key named "items"."""
    return list(mapping.items())


@register.filter
def changes(event: AuditEvent) -> list[tuple[str, object, object]]:
    """Return each field with its old and new value, skipping fields in which both are empty."""
    rows = ((name, event.before.get(name), event.after.get(name)) for name in event.before | event.after)
    return [row for row in rows if shown(row[1]) != NOTHING or shown(row[2]) != NOTHING]


@register.filter
def moment(time: datetime) -> str:
    return format_html('<time datetime="{}">{}</time>', time.isoformat(), _timestamp(time))


@register.filter
def ago(time: datetime | None) -> str:
    if time is None:
        return "never"
    seconds = (timezone.now() - time).total_seconds()
    words = next((f"{seconds // size:.0f} {unit} ago" for size, unit in UNITS if seconds >= size), "just now")
    return format_html('<time datetime="{}" title="{}">{}</time>', time.isoformat(), _timestamp(time), words)


@register.filter
def expiry(time: datetime | None) -> str:
    """Render an expiry date, with a warning tag if it is near or has passed."""
    if time is None:
        return NOTHING
    left = time - timezone.now()
    day = format_html('<time datetime="{}">{}</time>', time.isoformat(), f"{timezone.localtime(time):%F}")
    if left <= timedelta():
        return format_html('{} <span class="tag bad">expired</span>', day)
    return format_html('{} <span class="tag warn">in {} d</span>', day, left.days) if left < SOON else day


@register.filter
def lasted(start: datetime | None, end: datetime | None) -> str:
    """Format the time from `start` to `end`, or from `start` until now if `end` is not set."""
    if not start:
        return ""
    seconds = max(((end or timezone.now()) - start).total_seconds(), 0)
    if seconds < 60:
        return f"{seconds:.1f} s" if end and seconds < 10 else f"{int(seconds)} s"
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def _timestamp(time: datetime) -> str:
    return f"{timezone.localtime(time):%Y-%m-%d %H:%M:%S %Z}"
