"""Hypothesis strategies for rows, balls, models and back-end problems.

Hypothesis picks sizes, features and extreme numbers, so those shrink. A drawn seed fills in the
rest, so that even a few examples have no accidental symmetry.
"""

import zlib
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import Phase, given, settings, strategies as st
from scipy import sparse
from tests.testing.marks import some_deep

import drqi
from drqi.core.balls import BALLS, Nominal
from drqi.core.problem import Problem, Sets
from drqi.core.sparse_rows import SparseRows

NOMINAL = "nominal"
METRIC = "metric"  # Wasserstein with a ground metric.
WEIGHTED = "weighted"  # TV with weights.
FAMILIES = (*BALLS, METRIC, WEIGHTED)
CONIC = ("kl", "chi2", "likelihood", "l2")
# In the quick profile a test meets only one of these, unless it asks for `every_ball`.
_IN_TURN = ("wasserstein", "l2", "linf", "cvar", "contamination", WEIGHTED)
every_ball = pytest.mark.parametrize("name", FAMILIES)


def each_ball(test, names=FAMILIES):
    chosen = _IN_TURN[zlib.crc32(test.__name__.encode()) % len(_IN_TURN)]
    quick = [name for name in names if name == chosen or name not in _IN_TURN]
    return pytest.mark.parametrize("name", some_deep(names, quick))(test)


def each_ball_and_none(test):
    return each_ball(test, (NOMINAL, *FAMILIES))


generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)
usual_radii = st.floats(0.01, 0.4) | st.floats(0.01, 3)
any_radii = usual_radii | st.sampled_from([0, 1e-14, 1e-9, 1e-5, 1e-3, 30, 1e6, np.inf])


def fewer(divisor):
    """Settings for a test whose examples are that many times as dear as usual."""
    return settings(max_examples=max(settings().max_examples // divisor, 2))


def assert_rejected(check, cases):
    """Require that `check`, which holds a wrong implementation, fails on one of the cases."""

    @settings(max_examples=200, derandomize=True, phases=[Phase.generate])
    @given(cases)
    def search(case):
        check(case)

    with pytest.raises(AssertionError):
        search()


def ball_of(name, p, radius, support="simplex", metric=None):
    """The named ball around `p`. An interval lets each probability move by the radius."""
    if name == NOMINAL:
        return None
    if name == METRIC:
        return drqi.Wasserstein(radius, metric, support=support)
    if name == WEIGHTED:
        return drqi.TV(radius, weights=weights_of(metric), support=support)
    if name != "interval":
        return BALLS[name](np.minimum(radius, BALLS[name].largest_radius), support=support)
    reach = np.asarray(radius)[..., None]
    return drqi.Interval(np.clip(p - reach, 0, 1), np.clip(p + reach, 0, 1), support=support)


def weights_of(metric):
    """A weight for each state, which follows the states when they are renamed."""
    return 0.25 + metric.mean(axis=0)


def costs(rng, size):
    """Costs with ties, and now and then a free move or a broken triangle inequality."""
    table = rng.integers(int(rng.random() > 0.2), 9, (size, size)) / 4
    np.fill_diagonal(table, 0)
    return table


def distributions(rng, shape):
    weights = rng.random(shape) * (rng.random(shape) < 0.7)
    weights[..., rng.integers(shape[-1])] += weights.sum(axis=-1) == 0
    return weights / weights.sum(axis=-1, keepdims=True)


@dataclass(frozen=True)
class RowCase:
    name: str
    p: np.ndarray
    v: np.ndarray
    radius: np.ndarray
    support: object
    metric: np.ndarray

    @property
    def ball(self):
        return ball_of(self.name, self.p, self.radius, self.support, self.metric)

    @property
    def arguments(self):
        return self.p, self.v, self.ball


def _support(draw, rng, p):
    kind = draw(st.sampled_from(["simplex", "nominal", "mask"]))
    return (p > 0) | (rng.random(p.shape) < 0.5) if kind == "mask" else kind


@st.composite
def row_cases(draw, name, radii=any_radii, extreme=False):
    rng, size = draw(generators), draw(st.integers(2, 7))
    radius = np.array(draw(st.lists(radii, min_size=1, max_size=4)), dtype=float)
    p, v = distributions(rng, (len(radius), size)), rng.normal(size=size)
    if draw(st.booleans()):
        v = v.round()
    if extreme:
        exponents = st.sampled_from([0, 0, 3, 12, 30, 150, 299])
        p = p * 10.0 ** -np.array(draw(st.lists(exponents, min_size=size, max_size=size)))
        p /= p.sum(axis=1, keepdims=True)
        v[0] *= draw(st.sampled_from([1, 1e-9, 1e6]))
        v = v * draw(st.sampled_from([1, 1e-9, 1e9])) + draw(st.sampled_from([0, 1, -1e4]))
    return RowCase(name, p, v, radius, _support(draw, rng, p), costs(rng, size))


@dataclass(frozen=True)
class ModelCase:
    """`policy` is None, action indices or probabilities. `arguments` are those of the MDP."""

    name: str
    arguments: dict
    radius: np.ndarray
    support: object
    metric: np.ndarray
    policy: object

    @property
    def mdp(self):
        return drqi.MDP(**self.arguments)

    @property
    def ball(self):
        return ball_of(
            self.name, self.arguments["transitions"], self.radius, self.support, self.metric
        )

    def changed(self, **arguments):
        return replace(self, arguments=self.arguments | arguments)

    def run(self, solver, **options):
        if self.policy is None:
            return solver.solve(self.mdp, self.ball, **options)
        return solver.evaluate(self.mdp, self.policy, self.ball, **options)


def _allowed(draw, rng, shape):
    return rng.random(shape) < (0.7 if draw(st.booleans()) else 1)


def _policy(draw, rng, allowed):
    weights = rng.random(allowed.shape) * allowed
    kind = draw(st.sampled_from(["best", "stochastic", "best", "deterministic"]))
    if kind == "deterministic":
        weights = (weights == weights.max(axis=1, keepdims=True)) * allowed
    total = weights.sum(axis=1, keepdims=True)
    return None if kind == "best" else weights / np.where(total > 0, total, 1)


@st.composite
def model_cases(draw, name, gammas=(0.9, 0.5, 0.99, 0)):
    rng = draw(generators)
    n_states, n_actions = draw(st.integers(2, 4)), draw(st.integers(1, 3))
    shape = (n_states, n_actions, n_states)
    p, allowed = distributions(rng, shape), _allowed(draw, rng, shape[:2])
    arguments = {
        "transitions": p,
        "rewards": rng.normal(size=shape if draw(st.booleans()) else shape[:2]),
        "gamma": draw(st.sampled_from(gammas)),
        "terminated": rng.random(shape) < 0.2 if draw(st.booleans()) else None,
        "allowed": allowed,
        "start": distributions(rng, (n_states,)),
    }
    radius = draw(usual_radii) * rng.choice([0, 0.5, 1, 1], shape[:2])
    support, metric = _support(draw, rng, p), costs(rng, n_states)
    return ModelCase(name, arguments, radius, support, metric, _policy(draw, rng, allowed))


@st.composite
def episodic_cases(draw, name):
    """Models whose total reward is finite in every ball."""
    case, rng = draw(model_cases(name, gammas=[1])), draw(generators)
    p = case.arguments["transitions"]
    ends = (rng.random(p.shape) < 0.25) & (p > 0)
    if draw(st.booleans()):
        # Only endings pay, as in FrozenLake, so loops that pay nothing abound.
        return case.changed(terminated=ends, rewards=ends * rng.integers(0, 3, p.shape))
    # Rewards of both signs, and more mass on ending than nature can remove.
    p = p / 2 + np.eye(len(p))[0] / 2
    case = case.changed(transitions=p, terminated=np.ones(p.shape) * np.eye(len(p))[0])
    support = case.support if isinstance(case.support, str) else case.support | (p > 0)
    metric = np.maximum(case.metric, 1 - np.eye(len(p)))
    return replace(case, radius=np.minimum(case.radius, 0.3), support=support, metric=metric)


@st.composite
def any_sets(draw, name, n_rows, width, payments):
    """Every combination of fields that `Sets` permits; with `payments`, rewards and endings too."""
    rng = draw(generators)
    layout = "closed" if name == NOMINAL else draw(st.sampled_from(["open", "closed", "uniform"]))
    repeats = layout != "uniform" and name != METRIC and (name, layout) != ("interval", "open")
    repeats = repeats and not BALLS.get(name, Nominal).counts_outcomes
    sizes = rng.integers(layout != "uniform", width + 1, n_rows)
    columns = np.concatenate([np.sort(rng.choice(width, size, repeats)) for size in sizes])
    added = rng.choice([0.01, 1, 3], n_rows) * (layout == "uniform")
    indptr, owners = np.append(0, sizes.cumsum()), np.repeat(np.arange(n_rows), sizes)
    counts = rng.integers(0, 9, len(columns)) * (rng.random(len(columns)) < 0.8) * 1.0
    counts[indptr[:-1][sizes > 0]] += 1
    totals = np.bincount(owners, counts, n_rows) + added * width
    table = SparseRows(indptr, columns.astype(np.int32), counts / totals[owners], width)
    if payments and layout != "uniform":
        rewards = rng.normal(size=len(columns)) if draw(st.booleans()) else None
        ends = rng.random(len(columns)) < 0.3 if draw(st.booleans()) else None
        table = replace(table, rewards=rewards, ends=ends)
    radius = rng.choice([draw(usual_radii), draw(any_radii)], n_rows).astype(float)
    uniform = added / totals if layout == "uniform" else None
    sets = Sets(BALLS.get(name, Nominal), table, radius, layout != "closed", uniform)
    if name == METRIC:
        return replace(sets, ball=drqi.Wasserstein, metric=costs(rng, width))
    if name == WEIGHTED:
        by_entry = sparse.csr_array(rng.integers(1, 9, (n_rows, width)) / 4)
        weights = by_entry.toarray()[0] if sets.open else by_entry
        return replace(sets, ball=drqi.TV, weights=weights)
    if name != "interval":
        return sets
    centre, unlisted = table.weights + (added / totals)[owners], added / totals
    return replace(
        sets,
        lower=centre * rng.random(len(centre)),
        upper=np.minimum(centre + 0.3 * rng.random(len(centre)), 1),
        unlisted_upper=np.minimum(unlisted + 0.2 * rng.random(n_rows), 1) if sets.open else None,
    )


@dataclass(frozen=True)
class ProblemCase:
    problem: Problem
    values: np.ndarray
    policy: object


@st.composite
def problem_cases(draw, name):
    rng = draw(generators)
    n_states, n_actions, n_fixed = (draw(st.integers(low, low + 2)) for low in (2, 1, 0))
    n_rows = n_states * n_actions
    sets = draw(any_sets(name, n_rows, n_states + n_fixed, payments=True))
    allowed = _allowed(draw, rng, (n_states, n_actions))
    pays_unlisted = sets.open and sets.table.rewards is not None
    problem = Problem(
        sets,
        allowed,
        draw(st.sampled_from([0.9, 0.5])),
        rng.normal(size=n_rows),
        rng.normal(size=n_rows) if pays_unlisted else None,
        rng.normal(size=n_fixed),
        floor=draw(st.sampled_from([-np.inf, -1.0])),
        ceiling=draw(st.sampled_from([np.inf, 1.5])),
        optimistic=draw(st.booleans()),
    )
    return ProblemCase(problem, rng.normal(size=n_states), _policy(draw, rng, allowed))
