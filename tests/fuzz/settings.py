"""Text that configures a runtime. Nothing here opens one, so no address is ever contacted."""

import itertools
import re
from base64 import b64decode
from datetime import UTC, datetime

from asyncreactor import DefinitionError, IncompatibleRun, Period, Runtime, Schedule
from asyncreactor.definition.checks import is_unicode
from asyncreactor.encryption.cipher import Cipher
from asyncreactor.encryption.keys import checked_keys
from asyncreactor.journal import sealed
from tests.compatibility.sagas import line
from tests.fuzz import mutations
from tests.fuzz.running import Target

PASSWORD = "hunter2"
_URLS = [
    f"redis://ada:{PASSWORD}@localhost:6379/2?partitions=4&wait_replicas=1",
    f"rediss://:{PASSWORD}@[::1]:6380?ssl_cert_reqs=none&ssl_min_version=772",
    f"redis+sentinel://localhost:1,localhost:2/main/1?sentinel_password={PASSWORD}",
    "rediss+cluster://localhost:1,localhost:2?socket_connect_timeout=2.5",
    f"unix:///run/redis.sock?db=1&password={PASSWORD}",
    "sqlite:///runs.db?synchronous=normal",
    "sqlite:///~/runs.db",
    "memory://",
    f"postgresql://ada:{PASSWORD}@localhost:5432/shop?schema=sagas&sslmode=require",
    f"postgres+asyncpg://localhost:1,[::1]:2/shop?password={PASSWORD}&connect_timeout=2",
]
_OPTIONS = """db port host path protocol socket_read_size socket_keepalive socket_connect_timeout
ssl_cert_reqs ssl_check_hostname ssl_include_verify_flags ssl_exclude_verify_flags ssl_min_version
retry_on_error timeout max_connections client_name lib_name partitions schema options"""
_URL_WORDS = [f"{mark}{name}=" for name in _OPTIONS.split() for mark in "&?"]
#: The password is still where one belongs.
_IN_PLACE = re.compile(rf"[a-z+]+://\w*:{PASSWORD}@|[^@]*[?&]\w*password={PASSWORD}[^@]*$")


def parse_url(url):
    try:
        shown, refusal = repr(Runtime(url)), None
    except ValueError as error:
        shown, refusal = str(error), error
    if url.count(PASSWORD) == 1 and _IN_PLACE.match(url):
        assert PASSWORD not in shown
    if refusal is not None:
        # Ours begin with the URL. Any other has escaped from a library.
        assert type(refusal) is ValueError
        assert shown[0] in "'\"", shown
        raise refusal


_CRON = ["30 2 * * MON-FRI", "*/5 0-6,22 1,L JAN-jun *", "*/10 0 0 29 2 *", "0 9 LW * 5#2"]
_CRON_WORDS = ["L", "W", "#5", "5L", "/0", "/7", "31", "30 2", "7", "SUN", "FEB", "* ", "59-0"]
_ZONES = ["UTC", "Europe/Lisbon", "Australia/Lord_Howe", "America/Havana", "Pacific/Apia"]


def _timing(random):
    if random.random() < 0.2:
        return random.choice(_CRON), mutations.text(random, _ZONES, ["Europe", "tzdata.zi"])
    return mutations.text(random, _CRON, _CRON_WORDS), random.choice(_ZONES)


def parse_timing(given):
    cron, zone = given
    try:
        timing = Schedule("s", line, cron=cron, tz=zone, inputs={"n": 1})._timing
    finally:
        Period("p", every="day", tz=zone)
    start = int(datetime(2031, 3, 29, tzinfo=UTC).timestamp() * 1000)
    ticks = [start, *itertools.islice(timing.ticks(start), 4)]
    assert ticks == sorted(set(ticks))
    assert is_unicode(timing.key)


_KEY = "4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8="


def _keys(random):
    made = mutations.text(random, [_KEY, f"{_KEY}, {_KEY}"], ["A", "=", ","])
    return random.choice([made, [made], made.encode(errors="replace")])


def parse_keys(given):
    try:
        keys = checked_keys(given)
    except DefinitionError as error:
        assert _KEY[:6] not in str(error)
        raise
    assert {len(key) for key in keys} == {32}


_CIPHER = Cipher(checked_keys(_KEY), "strict")
#: The salt is fixed here, so that an input's number says what it is.
_SEALED = b64decode("wQGhlq1ucXVpeSGnmnHo/Nh6lEgAcLQWiLpjo6JFQdrg1/EWBmmjW243ONke2+QReFV5GmYaDh0=")


def open_sealed(stored):
    note = sealed.TEXT_PREFIX + stored.decode("latin-1")
    assert not stored or sealed.shown(_CIPHER.decrypt_text("run", "note", note)) == sealed.HIDDEN
    opened = _CIPHER.open("run", "place", stored)
    assert (stored, opened) in [(b"", b""), (_SEALED, b"\xa5value")]


TARGETS = {
    "urls": Target(lambda r: mutations.text(r, _URLS, _URL_WORDS), parse_url, ValueError, 1500),
    "cron": Target(_timing, parse_timing, DefinitionError, 800),
    "keys": Target(_keys, parse_keys, DefinitionError, 500),
    "sealed": Target(lambda r: mutations.raw(r, _SEALED), open_sealed, IncompatibleRun, 1000),
}
