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

import numpy as np
from hypothesis import strategies as st

from drqi.core.arrays import Floats, whole_number
from drqi.core.balls import Ball, Interval, Wasserstein
from drqi.core.errors import choose
from drqi.core.log import Log
from drqi.core.mdp import MDP
from drqi.testing.designed import metric_of
from drqi.testing.exact.balls import EXACT_BALLS, has_box

__all__ = ["balls", "logs", "mdps", "rows"]

_SHORT = 8  # Longer arrays come from a drawn seed: Hypothesis is slow to draw each entry.
_WEIGHTS = st.integers(0, 20) | st.integers(1, 1000) | st.sampled_from([0, 1e-3, 1e-6, 1e-10])
_VALUES = st.integers(-3, 3) | st.integers(-(10**6), 10**6).map(lambda value: value / 1e5)
_RADII = st.one_of(
    st.integers(0, 1000).map(lambda share: share / 1000),
    st.integers(1, 100).map(lambda share: share / 100),
    st.integers(-90, 30).map(lambda tenths: 10 ** (tenths / 10)),
)


def _generators() -> st.SearchStrategy[np.random.Generator]:
    return st.integers(0, 2**32).map(np.random.default_rng)


@st.composite
def _distributions(draw: st.DrawFn, n_states: int) -> Floats:
    if n_states <= _SHORT:
        weights = np.array([draw(_WEIGHTS) for _ in range(n_states)], dtype=np.float64)
    else:
        random, density = draw(_generators()), draw(st.sampled_from([1, 0.5, 0.1]))
        weights = random.random(n_states) ** 3 * (random.random(n_states) < density)
    if not weights.any():
        weights[0] = 1
    return np.asarray(weights / weights.sum())


@st.composite
def _values(draw: st.DrawFn, size: int) -> Floats:
    if size <= _SHORT:
        return np.array([draw(_VALUES) for _ in range(size)], dtype=np.float64)
    return np.round(draw(_generators()).normal(0, 3, size), draw(st.sampled_from([5, 0])))


def _sizes(least: int, most: int) -> st.SearchStrategy[int]:
    whole_number(most, "max_states", whole_number(least, "min_states"))
    short = st.integers(least, max(least, min(most, _SHORT)))
    return st.integers(0, 15).flatmap(lambda die: st.integers(least, most) if die == 7 else short)


@st.composite
def rows(draw: st.DrawFn, min_states: int = 1, max_states: int = 300) -> tuple[Floats, Floats]:
    """A distribution p and values v, with zeros, tiny probabilities, ties and both signs."""
    n_states = draw(_sizes(min_states, max_states))
    scale = draw(st.sampled_from([1, 1, 1, 1000, 0.01]))
    shift = draw(st.sampled_from([0, 0, 0, 10, -100]))
    return draw(_distributions(n_states)), scale * (draw(_values(n_states)) + shift)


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
    name = name or draw(st.sampled_from(list(EXACT_BALLS)))
    radius, centre = draw(_RADII), np.asarray(p, dtype=np.float64)
    if has_box(name):
        random = draw(_generators())
        down, up = random.integers(0, 5, (2, *centre.shape)) * radius / centre.shape[-1]
        return Interval(np.maximum(centre - down, 0), np.minimum(centre + up, 1))
    if "metric" in EXACT_BALLS[name].options and (
        draw(st.booleans()) if metric is None else metric
    ):
        order = draw(_generators()).permutation(centre.shape[-1])
        costs = metric_of(len(order), draw(st.integers(0, 3)))
        return Wasserstein(radius, costs[np.ix_(order, order)])
    return EXACT_BALLS[name].drawn_as(radius)


@st.composite
def mdps(draw: st.DrawFn, min_states: int = 1, max_states: int = 5, max_actions: int = 3) -> MDP:
    """A discounted model with a reward for each state and action."""
    n_states = draw(_sizes(min_states, max_states))
    n_actions = draw(st.integers(1, whole_number(max_actions, "max_actions")))
    transitions = [draw(_distributions(n_states)) for _ in range(n_states * n_actions)]
    rewards = draw(_values(n_states * n_actions)).reshape(n_states, n_actions)
    gamma = draw(st.sampled_from([0.5, 0.9, 0.8, 0.1, 0.95, 0.0]))
    return MDP(np.reshape(transitions, (n_states, n_actions, n_states)), rewards, gamma)


@st.composite
def logs(draw: st.DrawFn, mdp: MDP | None = None, max_rows: int = 200) -> Log:
    """Independent transitions of `mdp`, or of a drawn model. Some pairs may never occur."""
    model = draw(mdps()) if mdp is None else mdp
    random, size = draw(_generators()), draw(st.integers(1, whole_number(max_rows, "max_rows")))
    usable = np.flatnonzero(model.allowed)
    pairs = random.choice(usable, size, p=draw(_distributions(len(usable))))
    table = model.outcomes
    spans = [np.arange(*table.indptr[pair : pair + 2]) for pair in pairs]
    entries = np.array([random.choice(span, p=table.weights[span]) for span in spans])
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
