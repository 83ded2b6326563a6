"""Which gates a node needs, and under which names it stands at them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

from asyncreactor import events
from asyncreactor.definition import checks
from asyncreactor.definition.gates import Gate, compute_key
from asyncreactor.execution.activity import Activity
from asyncreactor.execution.gates.ticket import LOCKS, ORDERED, PERIOD, RATE, Ticket
from asyncreactor.journal import records as r
from asyncreactor.link.clock import milliseconds
from asyncreactor.stores import ops
from asyncreactor.values.masking import scrub

ORDER = (ORDERED, *LOCKS, PERIOD, RATE)
_LONGEST_LABEL = 200
SOON = 1000


def gate_id(kind: str, text: str) -> str:
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()
    return f"{kind}:{digest}"


def key_of(gate: Gate, arguments: Mapping[str, Any], secrets: list[Any]) -> r.GateKey:
    """The store sees only a digest of the key, so no text can reach another gate."""
    key = compute_key(gate, arguments)
    label = scrub(key, secrets)[:_LONGEST_LABEL].encode(errors="backslashreplace").decode()
    return gate._kind, gate_id(gate._kind, key), label


def in_milliseconds(duration: Any) -> int:
    return milliseconds(checks.seconds(duration, "a gate's duration"))


@dataclass
class Claim:
    gate: Any
    kind: str
    id: str
    label: str
    windows: list[tuple[int, int]]
    ticket: Ticket | None = None
    charged: bool = False


class Claims:
    """A node's gates in the order in which it takes them, and its place at each."""

    def __init__(
        self, activity: Activity[Any], gates: Sequence[Gate], defaults: Mapping[str, Any]
    ) -> None:
        self.activity = activity
        self.x = activity.x
        self.is_scope = activity.node.kind == "reactor"
        self.holder = f"{self.x.run.opened.nonce}:{activity.path}"
        keys = activity.state.keys
        if not keys or [key[0] for key in keys] != [gate._kind for gate in gates]:
            arguments, secrets = {**defaults, **activity.arguments()}, activity.secrets()
            secrets += self.x.secrets()
            keys = [key_of(gate, arguments, secrets) for gate in gates]
        self.keys = keys
        claims: dict[str, Claim] = {}
        for gate, key in zip(gates, keys, strict=True):
            claim = claims.setdefault(key[1], Claim(gate, *key, []))
            claim.windows += getattr(gate, "_windows", ())
        self.claims = sorted(claims.values(), key=lambda c: (ORDER.index(c.kind), c.label, c.id))
        #: The gates that nodes within it re-enter.
        self.held = {claim.id for claim in self.claims if claim.kind != RATE}
        #: Whether it keeps a place through a pause.
        self.lasting = any(claim.kind in (ORDERED, PERIOD) for claim in self.claims)

    def place(self, claim: Claim) -> tuple[str, int]:
        """The gate and its limit. An ancestor's hold is lent through a lock of its own."""
        outer = self.activity.parent
        while outer is not None:
            if outer.passage is not None and claim.id in outer.passage.held:
                return gate_id(claim.kind, f"{claim.id} {outer.passage.holder}"), 1
            outer = outer.parent
        return claim.id, getattr(claim.gate, "limit", 1)

    def open(self, claim: Claim, gate: str, limit: int) -> Ticket:
        x, ordered = self.x, claim.kind == ORDERED
        linger, strict = (
            (in_milliseconds(claim.gate.stall_timeout), claim.gate.strict)
            if ordered
            else (0, False)
        )
        names = (gate, self.holder, self.activity.path, claim.kind, claim.label)
        ticket = claim.ticket = x.gates.open(r.Pinned(0, *names, limit, linger, strict, "intended"))
        if claim.kind == RATE and ticket.charge is None:
            ticket.windows, ticket.charge = claim.windows, x.link.token()
        ticket.in_use = True
        return ticket

    def tickets(self) -> list[Ticket]:
        return [c.ticket for c in reversed(self.claims) if c.ticket and not c.ticket.dropped]

    async def ask(self, ticket: Ticket) -> ops.Admission:
        gates, had = self.x.gates, ticket.granted
        answer = await ticket.ask()
        if ticket.granted and not had:
            gates.tell(events.GateAcquired, ticket)
        elif not (ticket.granted or ticket.waited):
            ticket.waited = True
            gates.tell(events.GateWaiting, ticket)
        if ticket.granted and ticket.kind == RATE:
            if ticket.pinned:
                gates.drop(ticket)
            else:
                gates.forget(ticket)
        return answer

    def error(self, claim: Claim, kind: type[Any], what: str) -> Any:
        activity = self.activity
        who = f"{activity.node.reactor}: `{activity.path}`" if activity.path else activity.node.name
        return kind(f"{who} {what} the {claim.kind.replace('_', ' ')} {claim.label!r}")
