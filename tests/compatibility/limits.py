"""Tries the default limits in a process whose memory is capped. Prints what came of each case."""

import asyncio
import json
import resource
import sys

from asyncreactor import Failure, InvalidInput, Runtime, reactor, step

CAP = 2**30
SIZE, DEPTH, ID_LENGTH = 64 * 2**20, 32, 256
BYTES_HEADER = 5


def nested(depth, width=1):
    value = 0
    for _ in range(depth):
        value = [value] * width
    return value


def circular():
    value = []
    value.append(value)
    return value


VALUES = {
    "largest": lambda: bytes(SIZE - BYTES_HEADER),
    "one byte more": lambda: bytes(SIZE - BYTES_HEADER + 1),
    "5 GiB of one string": lambda: ["x" * 2**20] * 5120,
    "a billion items in shared lists": lambda: nested(3, width=1000),
    "deepest": lambda: nested(DEPTH),
    "one level more": lambda: nested(DEPTH + 1),
    "100,000 levels": lambda: nested(100_000),
    "circular": circular,
}
IDS = {"longest id": ID_LENGTH, "one character more": ID_LENGTH + 1}


@step
async def make(case: str):
    return VALUES[case]()


@step
async def measure(value) -> int:
    return len(value)


@reactor
def as_result(case: str) -> int:
    return measure(make(case))


@reactor
def as_input(value) -> int:
    return measure(value)


async def verdict(runtime, running):
    try:
        outcome = await running
    except (InvalidInput, MemoryError) as error:
        return f"{type(error).__name__}: {error}"[:300]
    if isinstance(outcome, Failure):
        return f"{outcome.path} failed: {outcome.error}"[:300]
    # An undo loads the whole run again.
    return f"{outcome.unwrap()}, {(await runtime.get(outcome.run_id).undo()).status}"


async def main(url, namespace):
    found = {}
    async with Runtime(url, namespace=namespace) as runtime:
        for case, value in VALUES.items():
            found[case] = [
                await verdict(runtime, as_input.run(value())),
                await verdict(runtime, as_result.run(case)),
            ]
        for case, length in IDS.items():
            found[case] = await verdict(runtime, as_input.using(id="é" * length).run([0]))
    print("found", json.dumps(found))


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    asyncio.run(main(*sys.argv[1:]))
