"""A program that runs a -> b -> c in its own process and gets stuck where it is told to."""

import argparse
import asyncio
import time

from asyncreactor import LeaseLost, Runtime
from tests.aborts.helpers import chain
from tests.support.processes import EffectLog


def build(effects, *, fails=False, b=None, undo_b=None):
    return chain(
        effects.step("a"),
        effects.step("b", run=b, undo=undo_b),
        effects.step("c", run=ValueError("declined") if fails else None),
    )


async def main(options):
    effects = EffectLog(options.effects)

    def block_the_loop():
        while "unblock" not in effects.events:
            time.sleep(0.01)

    saga = {
        "b": lambda: build(effects, b=asyncio.Event().wait),
        "undo-b": lambda: build(effects, fails=True, undo_b=asyncio.Event().wait),
        "loop": lambda: build(effects, b=block_the_loop),
    }[options.stuck_in]()
    async with Runtime(
        options.url,
        namespace=options.namespace,
        lease_ttl=options.lease_ttl,
        handle_signals=options.handle_signals,
    ):
        try:
            await saga.using(id="run-1").run()
        except LeaseLost:
            print("the caller got LeaseLost")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for name in ["url", "namespace", "effects"]:
        parser.add_argument(name)
    parser.add_argument("--stuck-in", default="b")
    parser.add_argument("--lease-ttl", type=float, default=30)
    parser.add_argument("--handle-signals", action="store_true")
    asyncio.run(main(parser.parse_args()))
