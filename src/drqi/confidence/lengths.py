"""How a cut and its stakes may depend on the length of the log.

A log's length often depends on its outcomes, and nothing that is chosen before a row may. So
there is one plan for each length on a grid, each is valid wherever the log ends, and the plans that
could have been used share the level. A plan's weight is its share.
"""

import math
from collections.abc import Sequence

_PLANS_PER_DECADE = 6
# A number of rows that is settled to within this factor leaves two plans.
WINDOW = 1.4
# With fewer episodes, the earlier rows cannot foretell the length.
LEAST_EPISODES = 30
# A log has fewer than 2**53 rows, and so one of 100 plans.
ANY_STOP = 1 / 100
_RESERVE = 0.05


def plan_for(n_rows: int) -> int:
    return round(_PLANS_PER_DECADE * math.log10(n_rows))


def length(plan: int) -> float:
    """The number of rows that a plan expects.

    >>> [round(length(plan_for(n_rows))) for n_rows in (900, 1200, 1300)]
    [1000, 1000, 1468]
    """
    return float(10 ** (plan / _PLANS_PER_DECADE))


def weight(foretold: Sequence[float]) -> float:
    """Of the last plan, where the number of episodes may have been fixed and not that of the rows.

    `foretold` has, for each plan from the first, the length that the rows before its cut suggest,
    given the number of episodes. Each plan takes more the better that fits, while anything is left.
    So its weight is known at its cut, all add up to at most 1, and none exceeds 1/2.

    >>> round(weight([1000] * 19), 3), round(weight([3000] * 19), 3)
    (0.5, 0.003)
    """
    left, taken = 1 - _RESERVE, 0.0
    for plan, rows in enumerate(foretold):
        distance = plan - _PLANS_PER_DECADE * math.log10(rows)
        taken = min(left, 0.5 / (1 + (distance / 0.8) ** 4))
        left -= taken
    return max(taken, _RESERVE * ANY_STOP)
