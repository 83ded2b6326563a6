"""When a schedule's ticks are. Times are milliseconds since the epoch."""

import itertools
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

import msgspec
from cronsim import CronSim, CronSimError

from asyncreactor.basics.clock import moment
from asyncreactor.definition import checks
from asyncreactor.errors import DefinitionError, InvalidInput

_MINUTE = 60_000
_SHORTEST_PERIOD = 10
_LONGEST_FIELD = 1000
#: A cron expression can be counted only by stepping through it.
_MOST_COUNTED = 10_000


def time_of(when: datetime, what: str) -> int:
    if not isinstance(when, datetime) or when.utcoffset() is None:
        raise InvalidInput(f"{what} must be a datetime with a time zone, not {when!r}")
    return (when - moment(0)) // timedelta(milliseconds=1)


class Timing(msgspec.Struct, frozen=True, omit_defaults=True):
    cron: str | None = None
    every: int = 0
    tz: str = "UTC"

    @property
    def key(self) -> str:
        return f"{self.cron or self.every} {self.tz}"

    @property
    def zone(self) -> tzinfo:
        return UTC if self.tz == "UTC" else ZoneInfo(self.tz)

    def local(self, tick: int) -> datetime:
        return moment(tick).astimezone(self.zone)

    def ticks(self, after: int) -> Iterator[int]:
        if self.cron is None:
            return itertools.count(after - after % self.every + self.every, self.every)
        return self._cron_ticks(self.cron.split(), after)

    def _cron_ticks(self, fields: list[str], after: int) -> Iterator[int]:
        # cronsim minds daylight saving only in five fields, so the seconds are added here.
        start = self.local(after - _MINUTE)
        seconds = sorted(_seconds(fields[0], start)) if len(fields) == 6 else [0]
        for minute in CronSim(" ".join(fields[-5:]), start):
            for tick in (int(minute.timestamp() + second) * 1000 for second in seconds):
                if tick > after:  # In a repeated hour, it gives a fixed time's first occurrence.
                    yield (after := tick)

    def next(self, after: int) -> int | None:
        return next(self.ticks(after), None)

    def count(self, after: int, until: int) -> int:
        """How many ticks follow `after`, up to and with `until`. A vast number is cut short."""
        if self.cron is None:
            return max(0, until // self.every - after // self.every)
        ticks = itertools.takewhile(lambda tick: tick <= until, self.ticks(after))
        return sum(1 for _ in itertools.islice(ticks, _MOST_COUNTED))


def _seconds(field: str, start: datetime) -> set[int]:
    try:
        return CronSim(f"{field} * * * *", start).minutes
    except CronSimError:
        raise CronSimError("Bad second") from None


def checked_timing(cron: object, every: object, tz: object, what: str) -> Timing:
    if (cron is None) == (every is None):
        raise DefinitionError(f'{what} needs either cron= or every=, as in cron="30 2 * * *"')
    name = tz.key if isinstance(tz, ZoneInfo) else tz
    zone = "UTC" if name in (UTC, "UTC") else checks.zone(name, f"{what}: tz=")
    if cron is None:
        period = round(checks.seconds(every, f"{what}: every=", zero=False) * 1000)
        if period < _SHORTEST_PERIOD:
            raise DefinitionError(f"{what}: every= must be at least 0.01 seconds, not {every!r}")
        return Timing(every=period, tz=zone)
    fields = cron.split() if isinstance(cron, str) else []
    timing = Timing(cron=" ".join(fields), tz=zone)
    try:
        if len(fields) not in (5, 6):
            raise CronSimError("Wrong number of fields")
        if max(map(len, fields)) > _LONGEST_FIELD:
            raise CronSimError("A field is too long")
        if timing.next(time_of(datetime.now(UTC), what)) is None:
            raise CronSimError("No such time ever comes")
    except CronSimError as error:
        raise DefinitionError(
            f"{what}: cron={cron!r:.200} is not valid ({str(error).lower()}). It has a minute, "
            "an hour, a day of the month, a month and a day of the week, as in "
            '"30 2 * * MON-FRI".'
        ) from None
    return timing
