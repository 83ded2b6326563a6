"""Tenant provisioning with a branch for each plan, a polled cloud resource and a pivot.

Run it with `python docs/examples/provisioning.py`. The first tenant goes straight through. The
second's card is declined, so its cluster is deleted. The third has been charged when DNS goes
down, so nothing is undone: the run is aborted, and `recover()` finishes it.
"""

import asyncio
from dataclasses import dataclass, field
from enum import Enum

from asyncreactor import (
    Aborted,
    Fail,
    Lock,
    Retry,
    RetryAfter,
    Runtime,
    current_step,
    reactor,
    step,
    switch,
)


class Plan(Enum):
    STARTER = "starter"
    ENTERPRISE = "enterprise"


@dataclass
class Cloud:
    """Each resource, with how many more polls it takes to be ready."""

    resources: dict[str, int] = field(default_factory=dict)
    dns_is_up: bool = True


def cloud() -> Cloud:
    state: Cloud = current_step().state
    return state


@step
async def create_schema(tenant: str) -> str:
    cloud().resources.setdefault(f"schema/{tenant}", 0)
    return f"schema/{tenant}"


@step
async def create_cluster(tenant: str) -> str:
    cloud().resources.setdefault(f"cluster/{tenant}", 3)
    return f"cluster/{tenant}"


@create_schema.undo
@create_cluster.undo
async def delete(resource: str) -> None:
    cloud().resources.pop(resource, None)
    print(f"  deleted {resource}")


@step(retry=Retry(deadline=1800))
async def until_ready(resource: str) -> str:
    if cloud().resources[resource] > 0:
        cloud().resources[resource] -= 1
        raise RetryAfter(0.05)  # Spends no attempt. The deadline bounds the polling.
    return resource


@reactor
def dedicated(tenant: str) -> str:
    return until_ready(create_cluster(tenant))


@step
async def charge(card: str) -> None:
    if card == "declined":
        raise Fail("the card was declined")


@step(retry=Retry(attempts=3, delay=0.01))
async def publish(tenant: str, database: str) -> str:
    if not cloud().dns_is_up:
        raise ConnectionError("DNS is down")
    return f"{tenant}.example.com on {database}"


@reactor(gates=[Lock("tenant:{tenant}")])
def provision(tenant: str, plan: Plan, card: str) -> str:
    database = switch(
        plan,
        {Plan.STARTER: create_schema, Plan.ENTERPRISE: dedicated},
        name="database",
        args={"tenant": tenant},
    )
    paid = charge.options(after=[database], pivot=True)(card)
    return publish.options(after=[paid])(tenant, database)


async def main() -> None:
    state = Cloud()
    async with Runtime("memory://", state=state) as runtime:
        print("north:", (await provision.run("north", Plan.STARTER, "visa")).unwrap())
        print("south:", (await provision.run("south", Plan.ENTERPRISE, "declined")).status)

        state.dns_is_up = False
        outcome = await provision.run("west", Plan.ENTERPRISE, "visa")
        assert isinstance(outcome, Aborted)
        print(f"west: aborted at {outcome.interrupted[0]}: {outcome.cause}")
        state.dns_is_up = True
        print("west:", (await runtime.get(outcome.run_id).recover()).unwrap())

    assert set(state.resources) == {"schema/north", "cluster/west"}


if __name__ == "__main__":
    asyncio.run(main())
