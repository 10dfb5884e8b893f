"""Hypothesis strategies for rows, balls, models and logs, weighted towards the hard cases.

Examples:
    >>> from hypothesis import given, settings
    >>> @settings(max_examples=5, database=None, deadline=None)
    ... @given(rows())
    ... def test_rows_are_distributions(row):
    ...     p, v = row
    ...     assert p.shape == v.shape and abs(p.sum() - 1) < 1e-12
    >>> test_rows_are_distributions()
"""

from random import Random

import numpy as np
from hypothesis import strategies as st

from drqi.core.arrays import Floats, floats, whole_number
from drqi.core.balls import Ball, Interval, Wasserstein
from drqi.core.errors import InputError, choose
from drqi.core.log import Log
from drqi.core.mdp import MDP
from drqi.testing.exact.balls import EXACT_BALLS
from drqi.testing.inputs import draws

__all__ = ["balls", "logs", "mdps", "rows"]

_SOURCES = st.randoms(use_true_random=False)


def _size(source: Random, least: int, most: int) -> int:
    whole_number(most, "max_states", whole_number(least, "min_states"))
    return draws.size(source, least, most)


@st.composite
def rows(draw: st.DrawFn, min_states: int = 1, max_states: int = 300) -> tuple[Floats, Floats]:
    """A distribution p and values v, with zeros, tiny probabilities, ties and both signs."""
    source = draw(_SOURCES)
    return draws.row(source, _size(source, min_states, max_states))


@st.composite
def balls(draw: st.DrawFn, p: Floats, name: str | None = None, metric: bool | None = None) -> Ball:
    """A ball around `p`, with a radius from 0 to 1,000.

    Args:
        draw: Hypothesis supplies it.
        p: One distribution, or one in each row.
        name: The kind of ball; by default any that the oracle knows.
        metric: Whether a Wasserstein ball has a ground metric; by default some do.
    """
    choose(name, "name", (None, *EXACT_BALLS), repr)
    source, centre = draw(_SOURCES), np.asarray(p, dtype=np.float64)
    ball, radius = EXACT_BALLS[name or source.choice(list(EXACT_BALLS))], draws.radius(source)
    has_metric = "metric" in ball.options and (draw(st.booleans()) if metric is None else metric)
    table = centre.reshape(-1, centre.shape[-1])
    case = draws.around(source, ball, table, table[0], np.full(len(table), radius), has_metric)
    if case.lower is not None:
        return Interval(*(bound.reshape(centre.shape) for bound in case.box))
    radius = min(radius, ball.largest_radius)
    return Wasserstein(radius, case.metric) if has_metric else ball.built(radius, case.weights)


@st.composite
def mdps(
    draw: st.DrawFn,
    min_states: int = 1,
    max_states: int = 5,
    max_actions: int = 3,
    reward_range: tuple[float, float] = (-10, 10),
) -> MDP:
    """A discounted model with a reward for each state and action, within `reward_range`."""
    ends = floats(reward_range, "reward_range")
    if ends.shape != (2,) or ends[0] > ends[1]:
        raise InputError(f"reward_range must be (least, most), not {reward_range}")
    source = draw(_SOURCES)
    n_states = _size(source, min_states, max_states)
    n_actions = source.randint(1, whole_number(max_actions, "max_actions"))
    transitions, rewards, gamma = draws.model(source, n_states, n_actions)
    rewards = np.clip(ends.mean() + np.ptp(ends) * rewards / 6, *ends)
    return MDP(transitions.reshape(n_states, n_actions, n_states), rewards, gamma)


@st.composite
def logs(draw: st.DrawFn, mdp: MDP | None = None, max_rows: int = 2000) -> Log:
    """Independent transitions of `mdp`, or of a drawn model with rewards in [0, 1].

    Some pairs may never occur. Most logs are long enough for radii below 1 that differ by pair.
    """
    model = draw(mdps(reward_range=(0, 1))) if mdp is None else mdp
    random, most = draws.generator(draw(_SOURCES)), whole_number(max_rows, "max_rows")
    size = max(
        1, round(most * random.choice([1, 0.5, 0.25, 0.1, 0.01], p=[0.3, 0.3, 0.2, 0.1, 0.1]))
    )
    usable = np.flatnonzero(model.allowed)
    shares = random.choice([0, 1, 3, 10, 30], len(usable)) + (usable == random.choice(usable))
    table = model.outcomes
    pairs = random.choice(usable, size, p=shares / shares.sum())
    entries = np.zeros(size, dtype=np.int64)
    for pair in np.unique(pairs):
        span = np.arange(*table.indptr[pair : pair + 2])
        entries[pairs == pair] = random.choice(span, (pairs == pair).sum(), p=table.weights[span])
    states, actions = list(model.state_space), list(model.action_space)
    return Log(
        [states[pair // model.n_actions] for pair in pairs],
        [actions[pair % model.n_actions] for pair in pairs],
        model.pair_rewards[pairs] + (0 if table.rewards is None else table.rewards[entries]),
        [states[column] for column in table.columns[entries]],
        terminated=None if table.ends is None else table.ends[entries],
        state_space=states,
        action_space=actions,
    )
