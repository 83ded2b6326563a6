"""Brings a payload to an interrupt."""

from typing import Any

from asyncreactor import errors
from asyncreactor.connection.connection import not_found
from asyncreactor.definition import checks
from asyncreactor.definition.kinds.compose import ComposeNode
from asyncreactor.definition.kinds.first import FirstNode
from asyncreactor.definition.kinds.interrupt import InterruptNode
from asyncreactor.definition.node import Node
from asyncreactor.journal import messages, paths
from asyncreactor.journal.messages import Answer
from asyncreactor.journal.node_state import NodeState
from asyncreactor.outcomes import Outcome, Pending, Status
from asyncreactor.owner import roles
from asyncreactor.owner.mailbox import GOING_FORWARD
from asyncreactor.owner.owner import Owner
from asyncreactor.owner.services import Services
from asyncreactor.owner.taking import Taking
from asyncreactor.owner.unknown_keys import warn_of_unknown_keys
from asyncreactor.runtime import stored, watching
from asyncreactor.stores import ops
from asyncreactor.values.mismatch import Mismatch
from asyncreactor.values.packed import accept
from asyncreactor.values.parsing import dropped_keys
from asyncreactor.values.results import with_source
from asyncreactor.values.shape import Origin

#: Stands for a count of resets, in the slot of a resume that came after a deadline around it.
_LATE = 10**9


async def resume(
    services: Services, run_id: str, path: str, payload: object, revision: str | None
) -> Outcome[Any]:
    while True:
        attempt = _Resume(await stored.recall(services, run_id, path), path)
        if (outcome := await attempt.bring(payload, revision)) is not None:
            return outcome


class _Resume:
    def __init__(self, found: stored.Stored, path: str) -> None:
        self._found = found
        self._services = found.services
        self._run_id = found.info.id
        self._path = path
        self._deadline = 0
        self._what = f"the interrupt `{path}` of run {found.info.id!r}"

    async def _locate(self) -> tuple[InterruptNode, NodeState]:
        plan, path = self._found.plan(), self._path
        node = plan.by_pattern.get(paths.pattern(path)) if isinstance(path, str) else None
        known = isinstance(node, InterruptNode) and "[]" not in path
        state = await self._found.node(path) if known else None
        if state is None or not isinstance(node, InterruptNode):
            names = [p for p, each in plan.by_pattern.items() if isinstance(each, InterruptNode)]
            raise errors.InvalidPayload(
                f"{plan.name}: run {self._run_id!r} has no interrupt at {path!r:.200}. "
                + checks.suggest(
                    str(path)[:200], [name.replace("[]", "[<index>]") for name in names]
                )
            )
        return node, state

    async def bring(self, payload: object, revision: str | None) -> Outcome[Any] | None:
        """`None` means that the run changed meanwhile, and must be read again."""
        node, state = await self._locate()
        now = self._services.connection.clock.now()
        self._deadline = min(await self._deadlines_around(), default=0)
        self._check(node, state, await self._out_of_reach())
        if state.until and now >= state.until:
            expiry = Answer(now, self._path, state.resets, "expired")
            await self._post(node, state, expiry)
            return None
        if self._deadline and now >= self._deadline:
            await self._post(node, state, messages.Wanted(now))  # It carries the run on.
            raise self._too_late()
        seen = self._found.check(revision)
        try:
            value, raw = with_source(
                self._services.connection,
                accept,
                node.payload,
                payload,
                self._services.limits,
                Origin.OUTSIDE,
            )
        except Mismatch as error:
            if not await self._count_rejection(node, state, seen):
                return None
            message = f"{self._what}: invalid {error.about('payload')}"
            raise errors.InvalidPayload(message, error.within("payload")) from None
        warn_of_unknown_keys(
            self._found.info.reactor, list(dropped_keys(payload, value, "payload"))
        )
        answer = Answer(now, self._path, state.resets, "resumed", raw)
        return await self._post(node, state, answer, seen)

    async def _out_of_reach(self) -> str | None:
        """Why the run will never get to the interrupt, although it goes on."""
        nodes, passed = self._found.plan().by_pattern, None
        for outer in paths.lineage(self._path):
            node = nodes.get(paths.pattern(outer))
            if node is None or not (node.inside() or node.race or outer.endswith("]")):
                continue
            state = await self._found.node(outer) or NodeState()
            if await self._has_lost(outer, node, state):
                raise errors.InterruptExpired(
                    f"{self._what} lost its race before this payload came"
                )
            if outer == self._path:
                break
            if (state.trip or state.former) and not self._in_later_choice(outer):
                return f"`{outer}` has failed"
            if node.instead_of and not state.started and await self._needs_no_fallback(outer, node):
                return f"`{node.instead_of}` has completed without it"
            if state.choice is not None and node.rules_out(state.choice, self._path[len(outer) :]):
                return f"`{outer}` took another branch"
            passed = f"`{outer}` has completed without it" if state.done else passed
        return passed

    def _in_later_choice(self, outer: str) -> bool:
        """In an element or a turn, a fallback lies within the path of the choice that failed."""
        nodes = self._found.plan().by_pattern
        below = [path for path in paths.lineage(self._path) if len(path) > len(outer)]
        return outer.endswith("]") and bool(nodes[paths.pattern(below[0])].instead_of)

    async def _needs_no_fallback(self, path: str, node: Node) -> bool:
        first = await self._found.node(paths.beside(path, node.instead_of))
        return first is not None and first.done

    async def _rivals(self, path: str, node: Node) -> list[tuple[str, Node, NodeState]]:
        """The contenders that could win without running anything."""
        nodes, found = self._found.plan().by_pattern, []
        while node.race is not None:
            race = node = nodes[paths.pattern(paths.beside(path, node.race))]
            assert isinstance(race, FirstNode)
            for rival in race.contenders:
                own = paths.beside(path, rival.name)
                if rival.only_waits and own != path and (state := await self._found.node(own)):
                    found.append((own, rival, state))
        return found

    async def _has_lost(self, path: str, node: Node, state: NodeState) -> bool:
        if state.lost or state.done:
            return state.lost
        rivals = await self._rivals(path, node)
        answers = (
            self._found.inbox.answer(messages.slot(p, s.resets)) for p, _, s in rivals if s.started
        )
        return any(answer is not None and answer.kind == "resumed" for answer in answers)

    async def _deadlines_around(self) -> list[int]:
        """The timeouts of the reactors that it is in, and the timers that it races."""
        plan = self._found.plan()
        times = [self._found.run.root.until] if plan.timeout else []
        for outer in paths.lineage(self._path) if plan.format > 1 else ():
            if (node := plan.by_pattern.get(paths.pattern(outer))) is None:
                continue
            if (
                isinstance(node, ComposeNode)
                and node.timeout
                and (state := await self._found.node(outer))
            ):
                times.append(state.until)
            rivals = await self._rivals(outer, node)
            times += [state.until for _, rival, state in rivals if rival.kind == "sleep"]
        return [time for time in times if time]

    def _too_late(self) -> errors.InterruptExpired:
        return errors.InterruptExpired(f"{self._what} ran out of time before this payload came")

    def _check(self, node: InterruptNode, state: NodeState, why_not: str | None) -> None:
        answer = self._found.inbox.answer(messages.slot(self._path, state.resets))
        status, kind = self._found.info.status, answer and answer.kind
        if kind == "resumed" or (state.done and not state.skipped):
            raise errors.AlreadyResumed(f"{self._what} has been resumed already")
        if kind == "withdrawn":
            raise errors.InterruptExpired(f"{self._what} lost its race before this payload came")
        # In a run with a loop, an answer that was applied may be gone from the inbox.
        failure = state.error.type_name if state.failed and state.error else None
        if kind == "expired" or state.skipped or failure == errors.InterruptExpired.__name__:
            raise errors.InterruptExpired(f"{self._what} timed out before this payload came")
        if kind is not None or failure == errors.InvalidPayload.__name__:
            raise errors.InvalidState(f"{self._what} has failed, after too many invalid payloads")
        late = 0 < self._deadline <= self._services.connection.clock.now()
        if late and (status not in GOING_FORWARD or why_not is not None):
            raise self._too_late()
        if status not in GOING_FORWARD:
            raise errors.InvalidState(f"{self._what} takes no payload: the run is {status}")
        if why_not is not None:
            raise errors.InvalidState(f"{self._what} takes no payload: {why_not}")
        if not (state.attempt or node.early):
            raise errors.NotReady(f"{self._what} has not been reached yet. Try again later.")

    async def _count_rejection(
        self, node: InterruptNode, state: NodeState, seen: ops.Seen | None
    ) -> bool:
        """`False` means that the run is no longer as it was `seen`."""
        if node.max_attempts is None:
            return True  # There is nothing to count towards, and anyone could fill the store.
        connection, path = self._services.connection, self._path
        message = ops.Blob(
            messages.encode(messages.Rejected(connection.clock.now(), path, state.resets))
        )
        post = ops.Post(self._run_id, connection.token(), "", message, expect=seen)
        if (posted := await connection.send(post)) and posted.result == "changed":
            return False
        inbox = (await stored.load(self._services, self._run_id)).inbox
        if inbox.rejections.get(messages.slot(path, state.resets), 0) >= node.max_attempts:
            await self._post(
                node, state, Answer(connection.clock.now(), path, state.resets, "exhausted")
            )
        return True

    async def _post(
        self,
        node: InterruptNode,
        state: NodeState,
        answer: Answer | messages.Wanted,
        seen: ops.Seen | None = None,
    ) -> Outcome[Any] | None:
        services, connection, info = self._services, self._services.connection, self._found.info
        parked = info.status != Status.PAUSED and not (info.owner or info.stale)
        run = self._found.run
        of_worker = run.opened.queued or run.opened.parent or run.handed
        owner = Owner(services, self._run_id, roles.VISITOR if of_worker else roles.RESUMER)
        is_payload = isinstance(answer, Answer) and answer.kind == "resumed"
        deadline = min(filter(None, (state.until, self._deadline)), default=None)
        post = ops.Post(
            self._run_id,
            messages.slot(self._path, state.resets if isinstance(answer, Answer) else _LATE),
            owner.lease.token,
            ops.Blob(messages.encode(answer)),
            before=deadline if is_payload else None,
            statuses=GOING_FORWARD,
            restatus=(Status.PAUSED, Status.RUNNING)
            if state.attempt or not node.background
            else None,
            wake=True,
            expect=seen,
        )
        background = node.background or services.lacks_database(self._found.plan())
        if not (background or parked):
            post.token, post.ttl = owner.lease.token, connection.ttl
        owner.launch(taking := Taking(owner, post=post))
        await owner.attend()
        if taking.posted is None:
            raise not_found(self._run_id)
        if taking.posted.result != "accepted":
            return None
        if taking.leased:
            return await watching.outcome_of(owner)
        await services.announce_due(self._run_id)
        reason = "it goes on in the background" if background else "its owner will apply this"
        status = Status.PENDING if info.status == Status.PENDING else Status.RUNNING
        return Pending(run_id=self._run_id, reason=reason, status=status)
