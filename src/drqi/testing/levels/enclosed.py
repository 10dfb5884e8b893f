"""What the three levels whose answers have enclosures share: rows, Bellman steps and solvers.

Each of the `LAWS` turns a case into a second one, and says how their answers must relate. A fixed
point is moved through its rewards, the other two through `v`.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from functools import cached_property, lru_cache, partial
from math import ceil
from random import Random
from typing import Any, ClassVar, NamedTuple

import numpy as np
from hypothesis import strategies as st
from numpy.random import Generator

from drqi.core import arrays
from drqi.core.arrays import Floats
from drqi.core.balls import Ball, Interval, Wasserstein, ground_metric
from drqi.core.errors import InputError
from drqi.testing import diagnosis, shrinking, strategies
from drqi.testing.diagnosis import Explains, Probe
from drqi.testing.exact.balls import has_box
from drqi.testing.exact.case import Case, scale_of
from drqi.testing.findings import Outcome
from drqi.testing.levels.level import Level, Trial, examples
from drqi.testing.runners import plain

DOMAIN = (
    *("sense", "norm", "support", "metric", "dtype", "tol", "atol", "nonnegative"),
    *("full_support", "min_probability", "radius_range", "min_states", "max_states"),
)


class Relation(NamedTuple):
    """`limits` maps the first case's answer to the least and greatest for `other`."""

    other: Case
    limits: Callable[[Floats], tuple[Floats, Floats]]
    gain: float = 1.0  # How much an error in the first answer grows on the way.


def _moved(case: Case, is_solved: bool, change: Callable[[Floats], Floats]) -> tuple[Case, float]:
    """The changed case, and the most that its answer moves per unit of change."""
    if is_solved:
        return case.but(rewards=change(case.pay)), 1 / (1 - case.gamma)
    return case.but(v=change(case.v)), 1.0 if case.rewards is None else case.gamma


def _contraction(case: Case, is_solved: bool, random: Generator) -> Relation:
    values = case.pay if is_solved else case.v
    steps = scale_of(values) * random.integers(-2, 5, values.shape) / 8
    other, rate = _moved(case, is_solved, lambda old: old + steps)
    return Relation(other, lambda got: (got + rate * steps.min(), got + rate * steps.max()))


def _monotonicity(case: Case, is_solved: bool, random: Generator) -> Relation:
    growth = float(random.choice([1.01, 2, 10]))
    other = case.but(radius=case.radius * growth)
    if case.lower is not None:
        other = case.but(lower=case.box[0] / growth, upper=np.minimum(case.box[1] * growth, 1))
    if case.maximise:
        return Relation(other, lambda got: (got, got + np.inf))
    return Relation(other, lambda got: (got - np.inf, got))


def _shift(case: Case, is_solved: bool, random: Generator) -> Relation:
    step = float(random.choice([3, -3, 100, -100] if is_solved else [3, -3, 1e4, -1e4]))
    other, rate = _moved(case, is_solved, lambda old: old + step)
    return Relation(other, lambda got: (got + rate * step, got + rate * step))


def _scale(case: Case, is_solved: bool, random: Generator) -> Relation:
    factor = float(random.choice([3, 100] if is_solved else [3, 1e4, 0.01]))
    rewards = None if case.rewards is None else factor * case.rewards
    other = case.but(v=factor * case.v, rewards=rewards)
    return Relation(other, lambda got: (factor * got, factor * got), factor)


def _permutation(case: Case, is_solved: bool, random: Generator) -> Relation:
    order = random.permutation(case.n_states)
    moved = slice(None) if case.rewards is None else order
    return Relation(case.on_states(order), lambda got: (got[moved], got[moved]))


LAWS = {
    "contraction": _contraction,
    "monotonicity": _monotonicity,
    "shift": _shift,
    "scale": _scale,
    "permutation": _permutation,
}


class Enclosed(Level[Case]):
    groups: ClassVar[Mapping[str, Any]]
    n_random: ClassVar[int]
    n_per_law: ClassVar[int]
    is_solved: ClassVar[bool] = False

    @abstractmethod
    def designed(self, group: str) -> Iterable[Case]: ...

    @abstractmethod
    def random(self, count: int, seed: int) -> Iterable[Case]: ...

    @abstractmethod
    def arguments(self, case: Case) -> dict[str, Any]: ...

    @abstractmethod
    def allowance(self, case: Case) -> float: ...

    @abstractmethod
    def mistakes(self) -> Mapping[str, Explains]: ...

    def admit(self, case: Case) -> Case | None:
        return self.options.admit(case)

    def checks(self) -> list[str]:
        laws = [law for law in LAWS if law != "permutation" or self.options.metric != "line"]
        return [*(group for group in self.groups if self._admitted[group]), "random", *laws]

    def trials(self, check: str, amount: float, seed: int) -> Iterator[Trial[Case]]:
        if check in self.groups:
            yield from (Trial((case,)) for case in self._admitted[check])
            return
        drawn = list(self.random(ceil(amount * self.n_random), seed))
        if check == "random":
            yield from (Trial((case,)) for case in self._distinct(drawn))
            return
        random = np.random.default_rng([seed, list(LAWS).index(check)])
        cases = [case for case in drawn if 1 < case.n_states <= 30] or drawn
        # A constant v or a saturated ball obeys most laws, so an ordinary case always comes first.
        ordinary = self._admitted["ordinary"][:1]
        wanted = len(ordinary) + ceil(amount * self.n_per_law)
        picked = [cases[index] for index in random.integers(len(cases), size=10 * wanted)]
        for candidate in (*ordinary, *picked):
            if not wanted:
                return
            if (case := self.admit(candidate)) is None:
                continue
            relation = LAWS[check](case, self.is_solved, random)
            other = self.admit(relation.other)
            if other is not None and _is_close(other, relation.other):
                wanted -= 1
                yield Trial((case, other), partial(self._obeys, case, relation))

    @cached_property
    def _admitted(self) -> dict[str, list[Case]]:
        return {group: self._distinct(self.designed(group)) for group in self.groups}

    def _distinct(self, cases: Iterable[Case]) -> list[Case]:
        return list(dict.fromkeys(filter(None, map(self.admit, cases))))

    def _obeys(self, case: Case, relation: Relation, first: Outcome, second: Outcome) -> bool:
        if first.got is None or second.got is None or first.got.shape != second.got.shape:
            return False
        slack = relation.gain * self.allowance(case) + self.allowance(relation.other)
        low, high = relation.limits(first.got)
        return bool(((low - slack <= second.got) & (second.got <= high + slack)).all())

    def simpler(self, given: Case) -> Iterator[Case]:
        now = shrinking.complexity(given)
        for case in filter(None, map(self.admit, shrinking.simpler(given))):
            if shrinking.complexity(case) < now:
                yield case

    def probes(self) -> list[Case]:
        cases = [case for group in self.groups for case in self._admitted[group]]
        Random(0).shuffle(cases)  # A search that is cut short should still see every group.
        return [case for case in cases if case.p.size <= 1000]

    def diagnose(self, smallest: Probe, probes: Sequence[Probe]) -> tuple[str | None, str | None]:
        return diagnosis.diagnose(smallest, probes, self.mistakes(), self.options.radius_unit)

    def written(self, given: Case) -> dict[str, Any]:
        return {name: plain(value) for name, value in self.arguments(given).items()}

    def typed(self, array: Floats, shape: tuple[int, ...] | None = None) -> Any:
        return array.reshape(array.shape if shape is None else shape).astype(self.options.dtype)

    def ball_arguments(self, case: Case, shape: tuple[int, ...]) -> dict[str, Any]:
        """What follows the rows and values in a call. The rows have that shape."""
        if case.lower is not None:
            lower, upper = case.box
            return {"lower": self.typed(lower, shape), "upper": self.typed(upper, shape)}
        radii = case.radius * self.options.radius_unit
        radius = self.typed(radii) if self.options.batched == "radii" else float(radii[0])
        if case.metric is None:
            return {"radius": radius}
        return {"radius": radius, "metric": self.typed(case.metric)}

    def read_rows(self, data: Mapping[str, Any], name: str, v: Any) -> Case:
        """The rows `data[name]` with their ball: checked, but not moved into the domain."""

        def rounded(values: Any, label: str) -> Floats:
            return np.asarray(self.typed(arrays.floats(values, label)), dtype=np.float64)

        values = rounded(v, "v").reshape(-1)
        p = rounded(data[name], name).reshape(-1, len(values))
        for row in p:
            arrays.distribution(row, len(values), name)
        is_nominal, is_max = self.options.support == "nominal", self.options.sense == "max"
        case = Case(self.ball, p, values, np.zeros(len(p)), nominal=is_nominal, maximise=is_max)
        if has_box(self.ball):
            lower, upper = (rounded(data[end], end).reshape(p.shape) for end in ("lower", "upper"))
            if not ((lower >= 0) & (lower <= p) & (p <= upper)).all():
                raise InputError(f"an interval needs 0 <= lower <= {name} <= upper")
            return case.but(lower=lower, upper=upper)
        radius = case.radius + rounded(data["radius"], "radius") / self.options.radius_unit
        if (radius < 0).any():
            raise InputError("a radius cannot be negative")
        if not self.options.metric:
            return case.but(radius=radius)
        metric = ground_metric(rounded(data["metric"], "metric")).reshape(len(values), len(values))
        return case.but(radius=radius, metric=metric)


def _is_close(first: Case, second: Case) -> bool:
    """Did moving a case into the domain only round it?"""
    parts = [(getattr(first, field.name), getattr(second, field.name)) for field in fields(Case)]
    return all(np.allclose(a, b, rtol=1e-6, atol=0) for a, b in parts if isinstance(a, np.ndarray))


@lru_cache(maxsize=64)
def random_cases(
    ball: str, metric: bool, are_models: bool, sizes: tuple[int, int], count: int, seed: int
) -> list[Case]:
    """Single rows, or whole models."""

    @st.composite
    def cases(draw: st.DrawFn) -> Case:
        if not are_models:
            p, v = draw(strategies.rows(*sizes))
            return _drawn_case(p[None], v, draw(strategies.balls(p, ball, metric)))
        model = draw(strategies.mdps(*sizes))
        p, (_, v) = model.transitions.toarray(), draw(strategies.rows(*[model.n_states] * 2))
        case = _drawn_case(p, v, draw(strategies.balls(p, ball, metric)))
        return case.but(rewards=model.rewards, gamma=model.gamma)

    return examples(cases(), count, seed)


def _drawn_case(p: Floats, v: Floats, ball: Ball) -> Case:
    radius = np.full(len(p), ball.radius)
    case = Case(ball.name, p, v, radius, ball.metric if isinstance(ball, Wasserstein) else None)
    if isinstance(ball, Interval):
        return case.but(lower=ball.lower.toarray(), upper=ball.upper.toarray())
    return case
