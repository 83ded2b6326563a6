"""What a step or a hook can know about itself, and what can be wrapped around it."""

import copy
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import UUID

from asyncreactor.errors import InvalidState

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncSession

S = TypeVar("S")


class StepContext:
    """The step or hook that is running. `current_step()` gives it.

    `attempt` counts from 1. `index` is that of the nearest map's element or loop's turn. `state`
    is the runtime's shared resources.
    """

    __slots__ = (
        *("_kind", "_nonce", "_progress", "_runtime", "_session"),
        *("attempt", "index", "path", "run_id", "state"),
    )

    def __init__(
        self,
        run_id: str,
        path: str,
        attempt: int,
        index: int | None,
        state: Any,
        _nonce: str,
        _kind: str,
    ) -> None:
        self.run_id = run_id
        self.path = path
        self.attempt = attempt
        self.index = index
        self.state = state
        self._nonce = _nonce
        #: "step", or the kind of hook.
        self._kind = _kind
        self._runtime: Any = None
        self._progress: Any = None
        self._session: Any = None

    @property
    def runtime(self) -> Any:
        """The `Runtime` that runs it."""
        if self._runtime is None:
            raise InvalidState("this step was called bare. Pass one in step_context(runtime=...).")
        return self._runtime

    @property
    def session(self) -> "AsyncSession":
        """The session of a transactional step or its hook. The runtime commits it."""
        session: AsyncSession | None = getattr(self, "_session", None)
        if session is None:
            raise InvalidState(
                f"`{self.path}` has no session. Only a @step(transactional=True) and its hooks "
                "have one, while they run. In a test, pass Sandbox(database=...), "
                "check_rollback(database=...) or step_context(session=...)."
            )
        return session

    def state_as(self, cls: Callable[..., S], /) -> S:
        """`state`, which a type checker takes to be of this class or protocol. A fake will do."""
        if self.state is None:
            raise InvalidState(
                f"`{self.path}` needs a {getattr(cls, '__name__', cls)} as its state, and the "
                "runtime has none. Pass Runtime(state=...), or yield it from lifespan=."
            )
        state: S = self.state
        return state

    @property
    def idempotency_key(self) -> str:
        """A UUID that is the same on every attempt and recovery, and belongs to nothing else."""
        return self._key(self._kind)

    @property
    def forward_key(self) -> str:
        """The step's own idempotency key, also in its hooks."""
        return self._key("step")

    @property
    def progress(self) -> Any:
        """The step's latest checkpoint, from this attempt or an earlier one, or `None`."""
        return copy.deepcopy(self._progress)

    async def checkpoint(self, value: object) -> None:
        """Store how far the step has got, in place of its `progress` so far."""
        self.checkpoint_blocking(value)

    def checkpoint_blocking(self, value: object) -> None:
        """`checkpoint` for a plain `def`."""
        self._progress = copy.deepcopy(value)

    def _key(self, kind: str) -> str:
        # Runs that are stored rely on this formula.
        digest = blake2b(f"{self._nonce} {kind} {self.path}".encode(), digest_size=16).digest()
        return str(UUID(bytes=digest, version=4))

    def __repr__(self) -> str:
        return f"<{self._kind} {self.path} of run {self.run_id!r}, attempt {self.attempt}>"


CURRENT: ContextVar[StepContext] = ContextVar("asyncreactor_step")


def current_step() -> StepContext:
    """The context of the step or hook that is running."""
    try:
        return CURRENT.get()
    except LookupError:
        raise InvalidState(
            "current_step() was called outside a step or hook. To call a step's bare function "
            "in a test, use `with asyncreactor.testing.step_context():`."
        ) from None


class Instrument:
    """A listener that also takes part in execution, as tracing and the testing kit must."""

    def _carrier(self, run_id: str, reactor: str) -> Mapping[str, str]:
        """Text to store with a run that is being created, in its creator's context."""
        return {}

    def _kinds(self, kinds: Mapping[type, Any]) -> Mapping[type, Any]:
        """What makes the activity for each kind of node, given what would without it."""
        return kinds

    @contextmanager
    def _around_run(
        self, run_id: str, reactor: str, carrier: Mapping[str, str]
    ) -> Iterator[Callable[[str, BaseException | None], None]]:
        """Encloses each stretch that one owner executes. Steps see the variables that it sets.

        What it yields is told the run's status when the stretch ends, and why it failed or aborted.
        """
        yield lambda status, error: None

    async def _around(
        self,
        step: StepContext,
        arguments: Mapping[str, Any],
        proceed: Callable[[], Awaitable[Any]],
        mask: Callable[[BaseException], BaseException],
    ) -> Any:
        """Encloses each attempt of a step or hook. `mask` gives an error without its secrets."""
        return await proceed()
