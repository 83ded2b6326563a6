import pytest

from asyncreactor import IncompatibleRun
from asyncreactor.values.failures import ErrorInfo
from tests.fuzz.bench import Bench
from tests.fuzz.running import attempt, fuzz
from tests.fuzz.targets import TARGETS

pytestmark = pytest.mark.filterwarnings(
    "ignore::asyncreactor.DefinitionWarning", "ignore:.*lib_name:DeprecationWarning"
)


@pytest.fixture
async def bench(tmp_path):
    async with Bench(tmp_path) as opened:
        yield opened


@pytest.mark.parametrize("name", TARGETS)
async def test_each_input_gives_a_value_or_our_own_error(name, bench):
    tally = await fuzz(TARGETS[name], range(TARGETS[name].quick), bench)

    assert tally.faults == {}
    assert tally.counts["accepted"] > 0
    assert tally.counts["refused"] > 0


VAST = "9" * 5000
REFUSED = [
    ("urls", "sqlite:///~no-such-user/runs.db"),
    ("urls", "sqlite:///~\0.db"),
    ("urls", "sqlite:///~\ud800.db"),
    ("sealed", b"."),
    ("cron", (f"0 {VAST} * * *", "UTC")),
    ("cron", ("0 9 * * *", "Europe/" * 5000)),
    ("paths", ("2", "held", "value", f"c[{VAST}]")),
    ("paths", ("1", "kinds", "inspect", f"each[{VAST}]")),
    ("templates", ("gate", "{n:{big}}")),
    ("templates", ("label", "{n:999999999}")),
    ("templates", ("label", f"{{order.lines[{VAST}]}}")),
    ("runs", ("1", "cancel-requested", "main", 1, b"\x91\x93\x01\x01\xa7nowhere")),
    ("runs", ("2", "rewinding", "main", 3, b"\x91\x94\x18\x01\xa1c\xcf" + b"\xff" * 8)),
    ("runs", ("2_service", "by-name", "inputs", 0, b"\x81\xa1n\xc4\x01\xd4")),
]


@pytest.mark.parametrize(("name", "given"), REFUSED, ids=range(len(REFUSED)))
async def test_an_input_that_once_escaped_is_refused(name, given, bench):
    assert await attempt(TARGETS[name], given, bench) == "refused"


AT_THE_END_OF_TIME = ("1", "dismissed", "main", 5, b"\x91\x92,\xd3\x80" + bytes(7))
WITH_NO_SUCH_STATUS = ("1", "period", "main", 5, b"\x91\x93)\x01\xa4over")

A_LOOP_AT_THE_ROOT = ("2", "held", "main", 3, b"\x91\x95\x18\x01\xa0\x02\x00")
REWOUND_PAST_ITS_END = ("2", "rewinding", "main", 10, b"\x91\x94\x1a\x01\xa1c\xce\1\0\0\0")


@pytest.mark.parametrize("given", [A_LOOP_AT_THE_ROOT, REWOUND_PAST_ITS_END], ids=["root", "past"])
async def test_a_senseless_record_of_a_loop_does_no_harm(given, bench):
    assert await attempt(TARGETS["runs"], given, bench) == "accepted"


def test_details_of_a_fail_that_cannot_be_read_are_refused():
    with pytest.raises(IncompatibleRun, match="details of a `Fail`"):
        ErrorInfo("id", "Fail", "declined", "", fail=b"\x90").rebuild()


@pytest.mark.parametrize("given", [AT_THE_END_OF_TIME, WITH_NO_SUCH_STATUS], ids=["time", "status"])
async def test_a_senseless_record_of_an_ended_run_harms_no_listing(given, bench):
    assert await attempt(TARGETS["runs"], given, bench) == "accepted"
