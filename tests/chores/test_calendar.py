import random
from datetime import UTC, datetime, timedelta

import pytest
from django.core.exceptions import ValidationError

from nodes.maintenance import Calendar, Window, validate_maintenance

MINUTE = timedelta(minutes=1)


def calendar(*windows, zone="Europe/Berlin", blackouts=()):
    return Calendar([{"time_zone": zone, "windows": list(windows), "blackouts": list(blackouts)}])


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def changes(found, start, count):
    moments = [utc(start)]
    for _ in range(count):
        moments.append(found.next_change(moments[-1]))
    return [f"{moment:%m-%d %H:%M}" for moment in moments[1:]]


# At 01:00 UTC, Berlin's 02:00 becomes 03:00 on 2027-03-28, and its 03:00 becomes 02:00 on 2027-10-31.
@pytest.mark.parametrize(
    ("window", "start", "expected"),
    [
        ("sat 22:00-04:00", "2027-03-27", ["03-27 21:00", "03-28 02:00", "04-03 20:00", "04-04 02:00"]),
        ("sun 02:30-04:00", "2027-03-27", ["03-28 01:00", "03-28 02:00"]),
        ("sun 01:00-02:30", "2027-03-27", ["03-28 00:00", "03-28 01:00"]),
        ("sun 02:00-03:00", "2027-03-27", ["04-04 00:00", "04-04 01:00"]),
        ("sat 22:00-04:00", "2027-10-30", ["10-30 20:00", "10-31 03:00", "11-06 21:00"]),
        ("sun 02:00-03:00", "2027-10-30", ["10-31 00:00", "10-31 02:00"]),
        ("sun 01:00-02:30", "2027-10-30", ["10-30 23:00", "10-31 00:30", "10-31 01:00", "10-31 01:30"]),
    ],
)
def test_the_days_on_which_clocks_change(window, start, expected):
    assert changes(calendar(window), start, len(expected)) == expected


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("America/Santiago", "2027-09-04"),  # it skips midnight
        ("America/Santiago", "2027-04-03"),
        ("Australia/Lord_Howe", "2027-10-02"),  # by half an hour
        ("America/New_York", "2027-11-06"),
    ],
)
def test_the_next_change_is_the_first_minute_that_differs(zone, day):
    chance = random.Random(zone + day)
    for _ in range(6):
        opens, closes = chance.sample(
            [f"{hour}:{minute}" for hour in (23, 0, 1, 2, 3) for minute in ("00", "20")], 2
        )
        found = calendar(f"daily {opens}-{closes}", zone=zone, blackouts=[day] * chance.randrange(2))
        minutes = [utc(day) + n * MINUTE for n in range(0, 2 * 24 * 60, 10)]
        flips = [now for now in minutes[1:] if found.is_open(now) != found.is_open(now - MINUTE)]
        assert changes(found, day, len(flips)) == [f"{moment:%m-%d %H:%M}" for moment in flips]


def test_a_blackout_wins_and_cuts_a_window_short():
    found = calendar("daily 22:00-04:00", blackouts=["2027-01-02..2027-01-09"])
    assert changes(found, "2027-01-01 12:00", 3) == ["01-01 21:00", "01-01 23:00", "01-09 23:00"]
    assert calendar(blackouts=["2027-01-01..2030-01-01"]).next_change(utc("2027-01-02")) is None


def test_a_pool_has_its_own_windows_and_all_blackouts():
    entries = [
        {"time_zone": "UTC", "windows": ["mon 01:00-02:00"], "blackouts": ["2027-01-05"]},
        {"pool": "tokyo", "time_zone": "Asia/Tokyo", "windows": ["tue 10:00-11:00"]},
        {"pool": "lima", "time_zone": "America/Lima", "blackouts": ["2027-01-03"]},
    ]
    firsts = {
        pool: changes(Calendar(entries, pool), "2027-01-01", 1)[0] for pool in ("", "other", "tokyo", "lima")
    }
    assert firsts == {
        "": "01-04 01:00",
        "other": "01-04 01:00",
        "tokyo": "01-12 01:00",
        "lima": "01-11 01:00",
    }


@pytest.mark.parametrize("text", ["Fri-Mon 2:00 \u2013 4:00", " friday, sat,SUN ,mon  02:00-04:00 "])
def test_a_window_as_people_type_it(text):
    assert Window.parse(text) == Window.parse("fri,sat,sun,mon 02:00-04:00")


@pytest.mark.parametrize(
    ("entry", "says"),
    [
        ({"windows": ["daily 01:00-02:00"]}, "`time_zone` is missing"),
        ({"time_zone": "Berlin", "windows": ["daily 01:00-02:00"]}, "not a time zone"),
        ({"time_zone": "../../etc/passwd", "blackouts": ["2030-01-01"]}, "not a time zone"),
        ({"time_zone": "UTC"}, "Give `windows`"),
        ({"time_zone": "UTC", "window": []}, "unknown"),
        ({"time_zone": "UTC", "pool": "A b", "blackouts": ["2030-01-01"]}, "NodePool"),
        *(
            ({"time_zone": "UTC", "windows": [text]}, "not a window")
            for text in (
                "22:00-04:00",
                "s 1:00-2:00",
                "sat 1:00-25:00",
                "sat 1:00-01:00",
                "mon-tue-wed 1:00-2:00",
            )
        ),
        *(
            ({"time_zone": "UTC", "blackouts": [text]}, "not a blackout")
            for text in ("24.12.2030", "2030-02-30")
        ),
        ({"time_zone": "UTC", "blackouts": ["2031-01-02..2030-12-24"]}, "ends before it begins"),
        ({"timezone": "UTC", "blackouts": ["2030-01-01"]}, "'timezone' is unknown"),
        ({"time_zone": "asia/tokyo", "blackouts": ["2030-01-01"]}, "such as Asia/Tokyo"),
    ],
)
def test_a_mistake_is_named(entry, says):
    with pytest.raises(ValidationError, match=says):
        validate_maintenance([entry])
