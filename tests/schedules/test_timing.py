from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from asyncreactor import DefinitionError, InvalidInput, Runtime, Schedule, reactor

LISBON = ZoneInfo("Europe/Lisbon")


@reactor
def job(day: str = "") -> str:
    return day


def ticks(after, count, **timing):
    found = Schedule("s", job, **timing).upcoming(datetime.fromisoformat(after), count)
    return [f"{tick.astimezone(UTC):%d %H:%M:%S}" for tick in found]


@pytest.mark.parametrize("cron", ["30 1 * * *", "15,45 1 * * *", "0 30 1 * * *"])
def test_a_time_that_daylight_saving_skips_fires_once_when_the_gap_ends(cron):
    first, second = ticks("2026-03-28T12:00Z", 2, cron=cron, tz="Europe/Lisbon")
    assert (first, second[:5]) == ("29 01:00:00", "30 00")


@pytest.mark.parametrize("cron", ["30 1 * * *", "0 30 1 * * *"])
def test_a_fixed_time_that_it_repeats_fires_once(cron):
    timing = {"cron": cron, "tz": LISBON}
    assert ticks("2026-10-24T12:00Z", 2, **timing) == ["25 00:30:00", "26 01:30:00"]
    for between in ("00:30", "00:59", "01:00", "01:10"):
        assert ticks(f"2026-10-25T{between}Z", 1, **timing) == ["26 01:30:00"]


def test_a_wildcard_goes_by_elapsed_time_through_both_changes():
    timing = {"cron": "0 * * * *", "tz": "Europe/Lisbon"}
    assert ticks("2026-10-24T23:30Z", 3, **timing) == [f"25 0{h}:00:00" for h in range(3)]
    assert ticks("2026-03-28T23:30Z", 3, **timing) == [f"29 0{h}:00:00" for h in range(3)]


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("America/Santiago", "2027-09-05"),  # Forward at midnight.
        ("America/Havana", "2026-11-01"),  # Back to midnight.
        ("Australia/Lord_Howe", "2026-04-05"),  # Back by half an hour.
        ("Australia/Lord_Howe", "2026-10-04"),
        ("Pacific/Chatham", "2026-04-05"),  # At a quarter to the hour.
        ("Antarctica/Troll", "2026-10-25"),  # Back by two hours.
    ],
)
@pytest.mark.parametrize("hours", [range(24), range(0, 24, 3), [0], [1], [2]], ids=str)
def test_a_wildcard_fires_whenever_the_clocks_show_its_time(zone, day, hours):
    schedule = Schedule("s", job, cron=f"*/15 {','.join(map(str, hours))} * * SUN", tz=zone)
    begin = datetime.fromisoformat(day).replace(tzinfo=UTC) - timedelta(days=1)
    moments = [(begin + timedelta(minutes=15 * n)).astimezone(ZoneInfo(zone)) for n in range(900)]
    shown = [at.timestamp() for at in moments if at.weekday() == 6 and at.hour in hours]
    assert [tick.timestamp() for tick in schedule.upcoming(begin, len(shown))] == shown
    following = [schedule.upcoming(datetime.fromtimestamp(at, UTC), 1)[0] for at in shown[:-1]]
    assert [tick.timestamp() for tick in following] == shown[1:]


def test_seconds_and_periods():
    after = "2026-01-01T00:00:20Z"
    assert ticks(after, 3, cron="*/20 * * * * *") == ["01 00:00:40", "01 00:01:00", "01 00:01:20"]
    assert ticks(after, 2, every=timedelta(minutes=15)) == ["01 00:15:00", "01 00:30:00"]
    [tick] = Schedule("s", job, every=60, tz="Europe/Lisbon").upcoming(datetime.now(UTC), 1)
    assert tick.tzinfo is LISBON
    with pytest.raises(InvalidInput, match="time zone"):
        ticks("2026-01-01T00:00", 1, every=1)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({}, "either cron= or every="),
        ({"cron": "* * * * *", "every": 1}, "either cron= or every="),
        ({"cron": "61 * * * *"}, "bad minute"),
        ({"cron": "61 * * * * *"}, "bad second"),
        ({"cron": "@daily"}, "wrong number of fields"),
        ({"cron": "0 0 31 2 *"}, "bad day-of-month"),
        ({"cron": "0 0 */20 * 1#2"}, "no such time"),
        ({"cron": 5}, "not valid"),
        ({"every": 0}, "more than zero"),
        ({"every": 0.001}, "at least 0.01"),
        ({"every": 1, "tz": "Lisbon"}, "time zone"),
        ({"every": 1, "tz": "../etc"}, "time zone"),
        ({"every": 1, "tz": None}, "time zone"),
        ({"every": 1, "overlap": "never"}, "overlap="),
        ({"every": 1, "catch_up": -1}, "catch_up="),
        ({"every": 1, "inputs": {"dya": 1}}, "Did you mean `day`"),
        ({"every": 1, "inputs": ["x"]}, "takes a dict"),
    ],
)
def test_a_mistake_is_refused_where_it_is_written(options, complaint):
    with pytest.raises(DefinitionError, match=f"schedule `nightly`.*{complaint}"):
        Schedule("nightly", job, **options)


def test_a_runtime_takes_only_distinct_schedules_of_reactors():
    with pytest.raises(DefinitionError, match="takes a @reactor"):
        Schedule("s", print, every=1)
    with pytest.raises(DefinitionError, match="names and times its runs"):
        Schedule("s", job.using(id="x"), every=1)
    with pytest.raises(DefinitionError, match="two schedules are named"):
        Runtime("memory://", schedules=[Schedule("s", job, every=n) for n in (1, 2)])
    with pytest.raises(DefinitionError, match="list of Schedules"):
        Runtime("memory://", schedules=[job])
