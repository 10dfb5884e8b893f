"""The traits of a case that code may stumble on. Each completes the phrase "inputs with"."""

import numpy as np

from drqi.core.arrays import Floats
from drqi.testing.exact import enclosure
from drqi.testing.exact.case import Case


def row_traits(case: Case, values: Floats, unit: int) -> dict[str, object]:
    """`values` are the numbers that the code is given, and `unit` its radius for a radius of 1."""
    low, high = float(values.min()), float(values.max())
    spread, size = high - low, max(-low, high)
    positive = case.p[case.p > 0]
    least = positive.min()
    sums = case.p.sum(axis=1)
    traits: dict[str, object] = {
        "a single state": case.n_states == 1,
        "constant values": spread == 0,
        "tied values": len(np.unique(values)) < values.size,
        "a probability of 0": positive.size < case.p.size,
        "a probability of 1": positive.max() == 1,
        "a negative value": low < 0,
        "no positive value": high <= 0,
        "a least value other than 0": low != 0,
        "no value below 1": low >= 1,
        "a centre that is not uniform": np.ptp(case.p) > 0,
        "probabilities whose rounded sum is above 1": sums.max() > 1,
        "probabilities whose rounded sum is not 1": (sums != 1).any(),
        "values far from 0 against their range": 0 < 100 * spread < size,
    }
    traits |= {f"a positive probability below {x:g}": least < x for x in (1e-3, 1e-8, 1e-15)}
    traits |= {f"a value beyond {x:g} in size": size > x for x in (1, 5, 20, 500, 1e4, 1e6)}
    traits |= {f"a range of values below {x:g}": 0 < spread < x for x in (1, 0.1, 1e-3)}
    traits |= {f"more than {x} states": case.n_states > x for x in (2, 3, 5, 12, 30, 50, 100)}
    if case.lower is None:
        radii = unit * case.live_radius
        smallest, largest = radii.min(), radii.max()
        traits["a radius of 0"] = smallest == 0
        traits |= {f"a radius below {x:g}": smallest < x for x in (0.1, 0.01, 1e-4, 1e-6, 1e-8)}
        traits |= {f"a radius above {x:g}": largest > x for x in (0.5, 1, 2, 10, 100)}
    return traits


def optimum_traits(case: Case) -> dict[str, object]:
    """The traits that depend on which states nature prefers."""
    signed = case.sign * case.v
    reaches = empties = unseen = outlying = False
    for row in case.rows():
        moved, seen = enclosure.guess(row).distribution, row.p[0] > 0
        excess = np.where(row.reachable, signed - signed[row.reachable].min(), 0)
        reaches |= moved @ excess <= 1e-9 * excess.max()
        empties |= (moved[seen] <= 1e-9 * row.p[0, seen]).any()
        unseen |= signed[seen].min() > signed.min()
        outlying |= 2 * np.ptp(signed[seen]) < np.ptp(signed)
    return {
        "a ball that lets nature put all mass on the extreme value": reaches,
        "a ball that lets nature empty a state": empties,
        "the extreme value at a state of probability 0": unseen,
        "an outlying value at a state of probability 0": outlying,
        "values not in increasing order": (np.diff(case.v) < 0).any(),
        "values not in decreasing order": (np.diff(case.v) > 0).any(),
        "the extreme value not in the first state": signed[0] > signed.min(),
        "the extreme value not in the last state": signed[-1] > signed.min(),
    }


def model_traits(case: Case) -> dict[str, object]:
    traits: dict[str, object] = {
        "several actions": case.pairs[1] > 1,
        "a number of actions other than that of states": case.pairs[1] != case.n_states,
        "a gamma of 0": case.gamma == 0,
        "a gamma below 1": case.gamma < 1,
    }
    traits |= {f"a gamma of at least {x:g}": case.gamma >= x for x in (0.8, 0.9, 0.99, 1)}
    return traits | {f"a horizon above {x}": (case.horizon or 0) > x for x in (1, 2, 10)}
