"""A radius rule: how often its ball misses the distribution that the counts came from."""

from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from functools import partial
from itertools import combinations
from math import ceil, comb, factorial, prod
from random import Random
from typing import Any, NamedTuple

import numpy as np

from drqi.core import arrays
from drqi.core.arrays import Floats
from drqi.core.errors import InputError
from drqi.testing import outcomes
from drqi.testing.exact import rational
from drqi.testing.exact.balls import EXACT_BALLS
from drqi.testing.exact.case import Case, line_metric
from drqi.testing.exact.enclosure import is_outside
from drqi.testing.inputs import draws
from drqi.testing.levels.level import Call, Level
from drqi.testing.levels.rates import judge_rate
from drqi.testing.options import RadiusOptions
from drqi.testing.outcomes import Fault, Outcome

_MOST_ENUMERATED = 300
_SLACK = 1e-9


class Multinomial(NamedTuple):
    truth: tuple[float, ...]
    draws: int
    delta: float
    seed: int = 0


def _uniform(size: int) -> tuple[float, ...]:
    return (1 / size,) * size


_DESIGNED = {
    "few_draws": [
        Multinomial(truth, draws, 0.1)
        for draws in (1, 2, 5)
        for truth in ((1.0,), (0.5, 0.5), (1.0, 0.0), (0.8, 0.2), (0.2, 0.5, 0.3))
    ],
    "rare_outcomes": [
        Multinomial((0.95, 0.05), 20, 0.1),
        Multinomial((0.99, 0.01), 100, 0.05),
        Multinomial((0.9, 0.05, 0.05), 12, 0.05),
    ],
    "many_draws": [
        Multinomial((0.5, 0.5), 100, 0.1),
        Multinomial((0.3, 0.7), 60, 0.001),
        Multinomial((0.2, 0.5, 0.3), 20, 0.3),
        Multinomial((0.1, 0.2, 0.3, 0.4), 100_000, 0.1),
    ],
    "long_rows": [
        Multinomial(_uniform(size), draws, 0.1)
        for size, draws in ((10, 50), (50, 500), (200, 5000))
    ],
}
# Coverage must survive each change, as it is promised for every truth, count and delta.
_CHANGES: dict[str, Callable[[Multinomial], Multinomial]] = {
    "permutation": lambda e: e._replace(truth=e.truth[::-1]),
    "monotonicity": lambda e: e._replace(delta=e.delta / 100),
    "scale": lambda e: e._replace(draws=e.draws * 1000),
}


class RadiusLevel(Level[Multinomial]):
    name = "radius"
    accepts = RadiusOptions
    is_statistical = True

    @property
    def keys(self) -> tuple[str, ...]:
        return ("lower", "upper") if self.ball.geometry.has_box else ("centre", "radius")

    def checks(self) -> list[str]:
        if self.ball.geometry.has_weights:
            raise InputError(f"a radius rule cannot be checked for the {self.ball.name} ball")
        groups = [group for group, some in _DESIGNED.items() if any(map(self._admits, some))]
        return [*groups, "random", *_CHANGES]

    def _admits(self, given: Multinomial) -> bool:
        is_sized = self.options.min_states <= len(given.truth) <= self.options.max_states
        return is_sized and given.draws >= self.options.min_draws

    def inputs(self, check: str, amount: float, seed: int) -> Iterator[Multinomial]:
        chosen, source = _DESIGNED.get(check), Random(f"{check} {seed}")
        if chosen is None:
            chosen = [
                self._drawn(source) for _ in range(ceil(amount * (3 if check in _CHANGES else 15)))
            ]
        if check in _CHANGES:
            chosen = [_CHANGES[check](given) for given in chosen]
        return (given._replace(seed=seed) for given in chosen if self._admits(given))

    def _drawn(self, source: Random) -> Multinomial:
        truth = draws.distribution(source, source.randint(*self.options.few_states(5)))
        count = self.options.min_draws + source.randint(0, 40)
        return Multinomial(tuple(truth.tolist()), count, source.choice([0.1, 0.05, 0.3, 0.01]))

    def judge(self, given: Multinomial, call: Call) -> Outcome:
        size, misses = len(given.truth), partial(self._misses, given, call)
        causes: list[str | None] = []
        if comb(given.draws + size - 1, size - 1) > _MOST_ENUMERATED:
            random = np.random.default_rng(given.seed)
            truth = np.divide(given.truth, sum(given.truth))
            draw = partial(random.multinomial, given.draws, truth)
            outcome = judge_rate(
                lambda: misses(draw().tolist(), causes),
                given.delta,
                60,
                lambda: ("unsafe", "the ball missed the truth"),
            )
        else:
            chance, unseen = rational.ZERO, Fraction(1)
            for counts, p in sorted(_samples(given), key=lambda sample: -float(sample[1])):
                if not p or chance + unseen <= given.delta:
                    break
                chance, unseen = chance + p * misses(counts, causes), unseen - p
            detail = f"the ball misses the truth with probability {float(chance):.3g}, above delta"
            fault = Fault("unsafe", detail, (rational.ZERO, Fraction(given.delta)), float(chance))
            outcome = Outcome(fault if chance > given.delta * (1 + _SLACK) else None)
        if outcome.fault and len(set(causes)) == 1:
            outcome.fault.cause = causes[0]
        return outcome

    def _misses(
        self, given: Multinomial, call: Call, counts: Any, causes: list[str | None]
    ) -> bool:
        """Is the truth proved to lie outside the ball for these counts? Notes why, if so."""
        truth, arguments = np.array(given.truth), {"counts": np.array(counts), "delta": given.delta}
        metric = line_metric(len(truth)) if self.options.metric else None
        try:
            answer = call(arguments if metric is None else arguments | {"metric": metric})
            ball = self._ball(answer, np.array(counts) / given.draws).but(metric=metric)
        except Fault as fault:
            raise Fault(
                fault.kind, f"for the counts {list(counts)}, {fault.detail}", origin=fault.origin
            ) from fault
        if not is_outside(ball, truth, _SLACK):
            return False
        cause = None
        if truth[~ball.reachable].any():
            cause = "the centre is 0 on an outcome not yet seen, which this ball cannot reach"
        elif ball.lower is None and not ball.radius[0]:
            cause = "the radius is 0 for some counts"
        causes.append(cause)
        return True

    def _ball(self, answer: Any, centre: Floats) -> Case:
        shape = centre.shape
        if self.ball.geometry.has_box:
            bounds = outcomes.pair(answer, self.keys)
            lower, upper = (outcomes.numbers(bound, "a bound", shape)[None] for bound in bounds)
            return Case(self.ball, centre[None], centre, np.zeros(1), lower=lower, upper=upper)
        if isinstance(answer, tuple):
            returned, answer = outcomes.pair(answer, self.keys)
            centre = outcomes.numbers(returned, "the centre", shape)
            if centre.min() < 0 or abs(centre.sum() - 1) > arrays.SUM_TOLERANCE:
                raise Fault("malformed", f"the centre {centre.tolist()} is no distribution")
        is_infinite = np.size(answer) == 1 and np.all(np.asarray(answer) == np.inf)
        radius = outcomes.numbers(1e300 if is_infinite else answer, "the radius", (1,))
        if radius[0] < 0:
            raise Fault("malformed", f"the radius is negative, {radius[0]:g}")
        if is_infinite:  # Every distribution is within an infinite radius.
            return Case(EXACT_BALLS["tv"], centre[None], centre, radius)
        return Case(self.ball, centre[None], centre, radius / self.options.radius_unit)

    def simpler(self, given: Multinomial) -> Iterator[Multinomial]:
        size = len(given.truth)
        truths = [_uniform(fewer) for fewer in (2, size // 2, size * 3 // 4) if 1 < fewer < size]
        counts = [n for n in (1, 2, given.draws // 10, given.draws // 2) if 0 < n < given.draws]
        smaller = [given._replace(truth=truth) for truth in truths]
        return filter(self._admits, smaller + [given._replace(draws=n) for n in counts])

    def complexity(self, given: Multinomial) -> tuple[float, ...]:
        return len(given.truth), given.draws

    def written(self, given: Multinomial) -> dict[str, Any]:
        return given._asdict() | {"truth": list(given.truth)}

    def read(self, data: Mapping[str, Any]) -> Multinomial:
        truth, delta = arrays.floats(data["truth"], "truth"), float(data["delta"])
        arrays.distribution(truth, truth.size, "truth")
        if not 0 < delta < 1:
            raise InputError(f"delta must lie between 0 and 1, not {delta}")
        count = arrays.whole_number(data["draws"], "draws")
        seed = arrays.whole_number(data.get("seed", 0), "seed", 0)
        return Multinomial(tuple(truth.tolist()), count, delta, seed)


def _samples(given: Multinomial) -> Iterator[tuple[list[int], Fraction]]:
    """Every vector of counts, with its exact probability."""
    truth = rational.normalised(np.array(given.truth))
    places = given.draws + len(truth) - 1
    for bars in combinations(range(places), len(truth) - 1):
        counts = (np.diff([-1, *bars, places]) - 1).tolist()
        ways = Fraction(factorial(given.draws), prod(map(factorial, counts)))
        yield counts, ways * prod(p**count for p, count in zip(truth, counts, strict=True))
