"""Whether logged rewards can be those of returns within a declared range."""

from drqi.core.arrays import Bools, Floats
from drqi.fast.compiling import kernel


@kernel
def first_impossible(
    rewards: Floats,
    opens: Bools,
    ends: Bools,
    gamma: float,
    low: float,
    high: float,
    slack: float,
    carried: Floats,
) -> int:
    """The first row after which no future keeps every return-to-go in range, or -1.

    `carried` is the interval in which the return from the next row on must lie.
    """
    least, most = carried[0], carried[1]
    for row in range(len(rewards)):
        least = low if opens[row] else max(least, low)
        most = high if opens[row] else min(most, high)
        least, most = least - rewards[row] - slack, most - rewards[row] + slack
        reach = 0.0 if ends[row] else gamma
        if least > reach * max(high, 0.0) or most < reach * min(low, 0.0) or least > most:
            return row
        least, most = (least / gamma, most / gamma) if gamma else (low, high)
    carried[0], carried[1] = least, most
    return -1
