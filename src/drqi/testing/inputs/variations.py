"""The properties of a robust operator, each as a second case that must be answered right too.

Two answers that both lie in their enclosures obey the property that links them. A solver's case is
moved through its rewards, the others through `v`.
"""

from collections.abc import Callable
from random import Random

import numpy as np

from drqi.core.arrays import Floats
from drqi.testing.exact.case import Case, scale_of


def _moved(case: Case, is_solved: bool, change: Callable[[Floats], Floats]) -> Case:
    return case.but(rewards=change(case.pay)) if is_solved else case.but(v=change(case.v))


def _contraction(case: Case, is_solved: bool, source: Random) -> Case:
    def nudged(values: Floats) -> Floats:
        steps = np.reshape([source.randint(-2, 4) for _ in range(values.size)], values.shape)
        return np.asarray(values + scale_of(values) * steps / 8)

    return _moved(case, is_solved, nudged)


def _monotonicity(case: Case, is_solved: bool, source: Random) -> Case:
    growth = source.choice([1.01, 2, 10])
    if case.lower is None:
        return case.but(radius=case.radius * growth)
    return case.but(lower=case.box[0] / growth, upper=np.minimum(case.box[1] * growth, 1))


def _shift(case: Case, is_solved: bool, source: Random) -> Case:
    step = source.choice([3, -3, 100, -100] if is_solved else [3, -3, 1e4, -1e4])
    return _moved(case, is_solved, lambda old: old + step)


def _scale(case: Case, is_solved: bool, source: Random) -> Case:
    factor = source.choice([2, 100] if is_solved else [2, 1e4, 0.01])
    return case.but(v=factor * case.v, rewards=None if case.rewards is None else factor * case.pay)


def _permutation(case: Case, is_solved: bool, source: Random) -> Case:
    return case.on_states(source.sample(range(case.n_states), case.n_states))


PROPERTIES = {
    "contraction": _contraction,
    "monotonicity": _monotonicity,
    "shift": _shift,
    "scale": _scale,
    "permutation": _permutation,
}
