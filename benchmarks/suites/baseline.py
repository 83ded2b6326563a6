"""Workloads A to E on Redis beside the hand-written baseline, and our round trips."""

from benchmarks.comparisons import against_baseline, processor_time
from benchmarks.contenders import ours
from benchmarks.contenders.roster import BASELINE, OURS
from benchmarks.harness.contest import contest
from benchmarks.harness.network import relayed_redis
from benchmarks.options import Options
from benchmarks.results import Relation, Section
from benchmarks.work import check_saga, order
from benchmarks.workloads import Sizes, throughput, time_map, time_rollback

TARGETS: dict[str, tuple[Relation, float]] = {
    "A": ("at most", 1.7),
    "B": ("at least", 2),
    "C": ("at most", 0.28),
    "D": ("at most", 0.28),
}


async def count_round_trips(section: Section, sizes: Sizes) -> None:
    async with relayed_redis() as redis, ours.connect(redis.url) as system:
        # The median leaves out a connection's handshake, script loads and the odd heartbeat.
        counts: list[float] = []
        for number in range(21):
            before = await redis.round_trips()
            check_saga(number, await system.saga(order(number)))
            counts.append(await redis.round_trips() - before)
        section.add("A: round trips of a saga", counts, "", ("at most", 6))

        sagas = sizes.concurrent_sagas
        before = await redis.round_trips()
        await throughput(system.saga, Sizes(concurrent_sagas=sagas, seconds=float("inf")))
        section.add("B: round trips per saga", (await redis.round_trips() - before) / sagas, "")

        before = await redis.round_trips()
        await time_map(system.fan_out, sizes.elements)
        section.add("C: round trips", await redis.round_trips() - before, "", ("at most", 400))

        before = await redis.round_trips()
        await time_rollback(system.fan_out_and_fail, sizes.elements)
        section.add("D: round trips", await redis.round_trips() - before, "")


async def run(options: Options, section: Section) -> None:
    mine, baseline = await contest(section, [OURS, BASELINE], options, rounds=9)
    against_baseline(section, mine, baseline, TARGETS)
    processor_time(section, mine, baseline, 2)
    await count_round_trips(section, options.sizes)
    section.notes.append("Round trips are ours, counted by a TCP relay in a separate, untimed run.")
