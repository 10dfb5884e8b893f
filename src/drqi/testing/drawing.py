"""Random cases, drawn by Hypothesis.

They are drawn before any is run, so designed and random inputs share one way of being shrunk.
"""

from functools import lru_cache
from typing import TypeVar

import hypothesis
import numpy as np
from hypothesis import HealthCheck, Phase, given, settings, strategies as st

from drqi.core.arrays import Floats
from drqi.core.balls import Ball, Interval, Wasserstein
from drqi.testing import strategies
from drqi.testing.case import Case

Drawn = TypeVar("Drawn")


def examples(strategy: st.SearchStrategy[Drawn], count: int, seed: int) -> list[Drawn]:
    found: list[Drawn] = []

    @hypothesis.seed(seed)
    @settings(
        settings.get_profile("default"),
        max_examples=count,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @given(strategy)
    def collect(example: Drawn) -> None:
        found.append(example)

    collect()
    return found


@lru_cache(maxsize=64)
def random_cases(
    ball: str, metric: bool, are_models: bool, sizes: tuple[int, int], count: int, seed: int
) -> list[Case]:
    """Single rows, or whole models."""

    @st.composite
    def cases(draw: st.DrawFn) -> Case:
        if not are_models:
            p, v = draw(strategies.rows(*sizes))
            return _case(p[None], v, draw(strategies.balls(p, ball, metric)))
        model = draw(strategies.mdps(*sizes))
        p, (_, v) = model.transitions.toarray(), draw(strategies.rows(*[model.n_states] * 2))
        case = _case(p, v, draw(strategies.balls(p, ball, metric)))
        return case.but(rewards=model.rewards, gamma=model.gamma)

    return examples(cases(), count, seed)


def _case(p: Floats, v: Floats, ball: Ball) -> Case:
    radius = np.full(len(p), ball.radius)
    case = Case(ball.name, p, v, radius, ball.metric if isinstance(ball, Wasserstein) else None)
    if isinstance(ball, Interval):
        return case.but(lower=ball.lower.toarray(), upper=ball.upper.toarray())
    return case
