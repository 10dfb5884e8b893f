"""Does something go wrong more often than delta? A sequential binomial test."""

from collections.abc import Callable
from fractions import Fraction

from scipy.special import bdtrc

from drqi.testing.outcomes import Fault, Kind, Outcome

# The chance that one look accuses correct code. A check takes fewer than 10,000 looks.
_FALSE_ALARM = 1e-10
_UNSURPRISING = 0.01
_LOOKS = 9


def judge_rate(
    goes_wrong: Callable[[], bool],
    delta: float,
    first: int,
    described: Callable[[], tuple[Kind, str]],
) -> Outcome:
    """Run `first` trials, and double their number while the rate is above delta but unproved.

    A rate of exactly delta may stay above it to the end, so the last look passes an excess that is
    no surprise. `described` gives the kind of the fault, and what went wrong.
    """
    count, trials, tail = 0, 0, 1.0
    for look in range(_LOOKS):
        count += sum(goes_wrong() for _ in range(first * 2**look - trials))
        trials = first * 2**look
        if count <= delta * trials:
            return Outcome()
        tail = float(bdtrc(count - 1, trials, delta))  # The chance of at least `count` events.
        if tail < _FALSE_ALARM:
            kind, event = described()
            detail = f"{event} in {count} of {trials} trials, where delta is {delta:g}"
            return Outcome(Fault(kind, detail, (Fraction(0), Fraction(delta)), count / trials))
    return Outcome(is_decided=tail >= _UNSURPRISING)
