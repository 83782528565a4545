"""Maintenance windows and blackout dates: when disruptive work on a node may begin.

Both follow the clock on the wall. An hour that a change of clocks skips is in no window, and an hour that it
repeats is in its window twice.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from difflib import get_close_matches
from functools import cache, cached_property
from zoneinfo import ZoneInfo, available_timezones

import pydantic
from django.core.exceptions import ValidationError
from pydantic import Field

from nodes.validators import validate_pool

MAX_ENTRIES, MAX_LINES = 500, 100
HORIZON = timedelta(days=400)  # how far ahead the next window is looked for
DAY, MINUTE = timedelta(days=1), timedelta(minutes=1)
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
CLOCK = r"((?:[01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)"
EXAMPLE = '[{"time_zone": "Europe/Berlin", "windows": ["sat 22:00-04:00"], "blackouts": ["2030-12-24"]}]'

_time_zones = cache(available_timezones)


@dataclass(frozen=True)
class Window:
    days: frozenset[int]  # on which it opens; Monday is 0
    opens: timedelta  # after that day's midnight
    closes: timedelta

    @classmethod
    def parse(cls, text: str) -> "Window":
        found = re.fullmatch(rf"(.*?)\s*{CLOCK}\s*[-\u2013]\s*{CLOCK}", text.strip().lower())
        days = _weekdays(found[1]) if found else frozenset()
        if not (found and days) or found[2].zfill(5) in ("24:00", found[3].zfill(5)):
            raise ValueError(
                f"{text!r:.80} is not a window. Write days and times, such as `sat,sun 22:00-04:00`, "
                "`mon-fri 02:00-03:30` or `daily 00:00-24:00`."
            )
        opens, closes = (timedelta(hours=int(one[:-3]), minutes=int(one[-2:])) for one in found.group(2, 3))
        return cls(days, opens, closes if closes > opens else closes + DAY)

    def on(self, day: date) -> list[datetime]:
        """Return the wall-clock times at which the window opens and closes, if it opens on that day."""
        midnight = datetime.combine(day, time())
        return [midnight + self.opens, midnight + self.closes] if day.weekday() in self.days else []

    def contains(self, wall: datetime) -> bool:
        spans = (self.on(wall.date() - DAY), self.on(wall.date()))
        return any(span and span[0] <= wall < span[1] for span in spans)


def _weekdays(text: str) -> frozenset[int]:
    """Return no days if the text is not understood."""
    if text == "daily":
        return frozenset(range(7))
    days: set[int] = set()
    for part in text.split(","):
        names = [name.strip() for name in part.split("-")]
        ends = [n for name in names for n, day in enumerate(WEEKDAYS) if name[2:] and day.startswith(name)]
        if not len(names) == len(ends) <= 2:
            return frozenset()
        days |= {(ends[0] + offset) % 7 for offset in range((ends[-1] - ends[0]) % 7 + 1)}
    return frozenset(days)


def _blackout(text: str) -> tuple[date, date]:
    try:
        dates = [date.fromisoformat(one.strip()) for one in text.split("..", 1)]
    except ValueError:
        raise ValueError(
            f"{text!r:.80} is not a blackout. Write a date such as `2030-12-24`, "
            "or the first and the last date, such as `2030-12-24..2031-01-02`."
        ) from None
    if dates[0] > dates[-1]:
        raise ValueError(f"The blackout {text!r:.80} ends before it begins. Write the earlier date first.")
    return dates[0], dates[-1]


class Entry(pydantic.BaseModel, frozen=True, extra="forbid", strict=True):
    pool: str = Field("", description="The NodePool that this is for. By default, it is for the cluster.")
    time_zone: str = Field(description="The name of a time zone, such as Europe/Berlin or UTC.")
    windows: list[str] = Field(
        [], max_length=MAX_LINES, description="A list of days and times, such as `sat,sun 22:00-04:00`."
    )
    blackouts: list[str] = Field(
        [], max_length=MAX_LINES, description="A list of dates or ranges, such as `2030-12-24..2031-01-02`."
    )

    @cached_property
    def parsed_windows(self) -> list[Window]:
        return [Window.parse(text) for text in self.windows]

    @cached_property
    def parsed_blackouts(self) -> list[tuple[date, date]]:
        return [_blackout(text) for text in self.blackouts]

    def wall_clock(self, moment: datetime) -> datetime:
        return moment.astimezone(ZoneInfo(self.time_zone)).replace(tzinfo=None)

    def is_in_window(self, moment: datetime) -> bool:
        return any(window.contains(self.wall_clock(moment)) for window in self.parsed_windows)

    def is_blacked_out(self, moment: datetime) -> bool:
        day = self.wall_clock(moment).date()
        return any(first <= day <= last for first, last in self.parsed_blackouts)

    def edges_on(self, day: date) -> Iterator[datetime]:
        """Yield every moment at which a window or a blackout of this local day may begin or end."""
        zone = ZoneInfo(self.time_zone)
        for wall in (datetime.combine(day, time()), *(t for one in self.parsed_windows for t in one.on(day))):
            # A time that is skipped or repeated has two readings, and the clocks change between them.
            first, last = sorted(wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
            yield from (first + n * MINUTE for n in range((last - first) // MINUTE + 1))


class Calendar:
    """What applies to the nodes of one pool: its own windows or else the cluster's, and both blackouts."""

    def __init__(self, entries: Sequence[dict[str, object]], pool: str = "") -> None:
        self._entries = [Entry.model_validate(one) for one in entries if one.get("pool", "") in ("", pool)]
        with_windows = [one for one in self._entries if one.windows]
        self._with_windows = [one for one in with_windows if one.pool] or with_windows

    def is_open(self, moment: datetime) -> bool:
        is_in_window = not self._with_windows or any(one.is_in_window(moment) for one in self._with_windows)
        return is_in_window and not any(one.is_blacked_out(moment) for one in self._entries)

    def next_change(self, moment: datetime) -> datetime | None:
        """Return when the calendar next opens or closes, or None if that is beyond the horizon."""
        is_open = self.is_open(moment)
        for week in range(0, HORIZON.days, 7):
            start, end = moment + week * DAY, moment + (week + 7) * DAY
            days = [start.date() + offset * DAY for offset in range(-3, 10)]
            edges = {edge for one in self._entries for day in days for edge in one.edges_on(day)}
            for edge in sorted(edge for edge in edges if start < edge <= end):
                if self.is_open(edge) != is_open:
                    return edge
        return None

    def local(self, moment: datetime) -> str:
        entry = (self._with_windows or self._entries)[0]
        return f"{entry.wall_clock(moment):%a %F %H:%M} {entry.time_zone}"


def validate_maintenance(entries: object) -> None:
    if not isinstance(entries, list) or len(entries) > MAX_ENTRIES:
        raise ValidationError(f"Provide a list of up to {MAX_ENTRIES} entries, such as {EXAMPLE}.")
    for number, given in enumerate(entries, 1):
        if problem := _problem(given):
            raise ValidationError(f"Entry {number}: {problem}")


def _problem(given: object) -> str:
    try:
        entry = Entry.model_validate(given)
        if entry.pool:
            validate_pool(entry.pool)
        if entry.time_zone not in _time_zones() - {"localtime"}:
            (like,) = get_close_matches(entry.time_zone[:80].title(), _time_zones(), 1) or ["Europe/Berlin"]
            return f"{entry.time_zone!r:.80} is not a time zone. Use a name such as {like} or UTC."
        is_empty = not [*entry.parsed_windows, *entry.parsed_blackouts]
        return "Give `windows`, `blackouts` or both." * is_empty
    except pydantic.ValidationError as error:
        # A misspelt field is also a missing one, and its spelling is the cause.
        first = min(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
        field = str(next(iter(first["loc"]), "time_zone"))
        if field not in Entry.model_fields:
            return f"The field {field!r:.80} is unknown. Use only: {', '.join(Entry.model_fields)}."
        return f"`{field}` is missing or not valid. {Entry.model_fields[field].description}"
    except ValidationError as error:
        return error.messages[0]
    except ValueError as error:
        return str(error)
