"""Which saga a run is, and what it may leave in the bank. Both follow from its id."""

import random
from typing import NamedTuple

PAYEES, TURNS = 4, 2
#: Begins the name of a process of release 0.1.0, and so the ids of its runs.
OLD = "old"


class Saga(NamedTuple):
    name: str
    weight: int
    #: The effects between the debit and the confirmation. Each stage needs all before it.
    between: tuple = ({"credit"},)
    #: Those that are taken back while the run goes on, and those of which one stays.
    set_aside: frozenset = frozenset()
    racing: frozenset = frozenset()
    #: Whether a worker undoes it after an abort, instead of recovering it.
    undone: bool = False

    @property
    def stages(self):
        return [{"debit"}, *self.between, {"confirm"}]

    @property
    def endings(self):
        """What may be in place once it has completed."""
        sure = set().union(*self.stages) - self.set_aside - self.racing
        return [sure | {winner} for winner in self.racing] or [sure]


def _replacing(name, weight, path, **options):
    return Saga(name, weight, ({path}, {"credit"}), set_aside=frozenset({path}), **options)


_CREDITS = ({f"credit[{index}]" for index in range(PAYEES)},)
FIRST_RELEASE = (
    Saga("transfer", 8, undone=True),
    Saga("locked", 3),
    Saga("handed_off", 2),
    Saga("approved", 2, undone=True),
    Saga("payroll", 2, _CREDITS, undone=True),
    Saga("shared_payroll", 1, _CREDITS, undone=True),
)
SAGAS = (
    *FIRST_RELEASE,
    _replacing("fallen_back", 2, "card", undone=True),
    _replacing("caught", 1, "card"),
    _replacing("overdue", 1, "late.hold"),
    Saga("raced", 2, ({"left", "right"},), racing=frozenset({"left", "right"}), undone=True),
    Saga("unanswered", 1),
    Saga("looped", 2, tuple({f"instalment[{turn}]"} for turn in range(TURNS)), undone=True),
    Saga("messaged", 1, tuple({f"turn[{turn}].pay"} for turn in range(TURNS))),
    Saga("gated", 1),
    Saga("notifying", 1),
    Saga("held", 1),
)


def order(run_id):
    """The saga of a run, its account, and whether its last step refuses."""
    if "@" in run_id:  # A schedule started it.
        return SAGAS[0], 0, False
    dice, sagas = random.Random(run_id), FIRST_RELEASE if run_id.startswith(OLD) else SAGAS
    [chosen] = dice.choices(sagas, weights=[saga.weight for saga in sagas])
    return chosen, dice.randrange(100), dice.random() < 0.2
