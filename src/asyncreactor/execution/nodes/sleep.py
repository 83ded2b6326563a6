"""A durable timer."""

from asyncreactor.definition.constructs import wake_time
from asyncreactor.definition.nodes import SleepNode
from asyncreactor.execution.activity import BLOCKED, Activity, Verdict
from asyncreactor.link.clock import milliseconds


class Sleep(Activity[SleepNode], kind="sleep"):
    __slots__ = ()

    async def forward(self) -> Verdict:
        if (verdict := self.obstacle()) is not None:
            return verdict
        x = self.x
        if not self.state.started:
            try:
                what = f"{self.node.reactor}: `{self.path}`"
                until = wake_time(self.arguments()["until"], (x.clock.now() + 1) / 1000, what)
            except BaseException as error:
                return self.refuse(error)
            self.start(until=max(1, milliseconds(until)))
        if x.clock.now() >= self.state.until:
            return self.complete()
        x.waits.until(self, self.state.until)
        return BLOCKED
