"""What a run is to do follows from its id, so every process and the audit agree on it."""

import random
from collections import namedtuple

from tests.chaos.ledger import sagas

#: `begun` is "run" in the caller, or else how the transaction that starts it is to end.
Order = namedtuple("Order", "saga account refuses begun endings")


def order(run_id):
    if run_id.endswith("+receipt"):
        refused = order(run_id.removesuffix("+receipt")).refuses
        return Order(sagas.receipt, 0, False, "rollback" if refused else "commit", [{"debit"}])
    dice = random.Random(run_id)
    saga = dice.choice(list(sagas.ENDINGS))
    ways = ["commit", "commit", "rollback", *["run"] * 2 * (saga.name != "fleeting")]
    refuses = dice.random() < 0.25
    return Order(saga, dice.randrange(50), refuses, dice.choice(ways), sagas.ENDINGS[saga])
