"""The counts of runs that started, completed and failed, which a store keeps for a day.

A `Commit` counts as it changes a run's status. A run has started once it is first anything but
pending or cancelled, and its failure counts once however often its rollback is repeated.
"""

from asyncreactor.stores.ops import Op

#: The length of the periods in which they are counted, and for how long those are kept.
PERIOD, KEPT = 300_000, 25 * 3_600_000

#: When a period begins, and how many runs started, completed and failed in it.
Counted = tuple[int, int, int, int]


class Activity(Op[list[Counted]]):
    """The periods from `since` on, in order, put together into multiples of `step`.

    Those in which nothing happened are left out.
    """

    reply = list[Counted]
    since: int
    step: int
