"""Moving a case into the domain that the options state, and which cases are ordinary."""

import numpy as np

from drqi.core.arrays import Floats
from drqi.testing.exact import planning
from drqi.testing.exact.case import Case, line_metric
from drqi.testing.options import REWARD_AXES, Options

ORDINARY_STATES = 12
ORDINARY_RADII = (0.01, 1.0)
_ORDINARY_PROBABILITY = 1e-3
_ORDINARY_SIZE, _ORDINARY_RANGE = 20, 0.1
_ORDINARY_GAMMAS = (0.1, 0.95)
LARGEST_GAMMA = 0.999  # Unless a horizon or a terminal state ends the process.
_LEAST_ENDING = 0.3


def is_ordinary(case: Case, options: Options) -> bool:
    """Is the case free of extremes, apart from those that the options force on it?

    Where the divergence divides by the centre, a probability of 0 is an extreme.
    """
    rows = case.p[: len(case.live_radius)]
    probabilities = rows[rows > 0] if case.ball.leaves_support else rows
    parts = case.pairs[1] if case.shared else 1
    least, most = np.clip(np.multiply(ORDINARY_RADII, (1, parts)), *_radius_range(case, options))
    radii = case.live_radius
    numbers = [case.v] if case.rewards is None else [case.v, case.rewards]
    fewest, longest = np.clip((2, ORDINARY_STATES), options.min_states, options.max_states)
    slow, fast = np.clip(_ORDINARY_GAMMAS, options.min_gamma, options.max_gamma)
    is_ending = case.terminal or case.horizon is not None
    return bool(
        fewest <= case.n_states <= longest
        and probabilities.min() >= min(_ORDINARY_PROBABILITY, 0.01 / case.n_states)
        and (case.lower is not None or 0.999 * least <= radii.min() <= radii.max() <= 1.001 * most)
        and all(np.abs(part).max() <= _ORDINARY_SIZE for part in numbers)
        and not any(0 < np.ptp(part) < _ORDINARY_RANGE for part in numbers)
        and (case.rewards is None or slow <= case.gamma <= (1 if is_ending else fast))
    )


def admit(case: Case, options: Options) -> Case | None:
    """The nearest case in the stated domain, if there is one."""
    if not max(options.min_states, 1 + options.terminal) <= case.n_states <= options.max_states:
        return None
    metric = line_metric(case.n_states) if options.metric == "line" else case.metric
    case = _recentred(case, _rows(case.p, options), options).but(
        v=_values(case.v, options),
        radius=options.cast(np.clip(case.radius, *_radius_range(case, options))),
        metric=None if metric is None else options.cast(metric),
        nominal=options.support == "nominal",
        maximise=options.sense == "max",
    )
    if case.rewards is None:
        return case
    may_end = options.terminal and options.rectangular == "sa"
    largest = 1 if options.horizon or may_end else LARGEST_GAMMA
    case = case.but(
        rewards=_values(_on_its_axes(case.rewards, options), options),
        gamma=max(min(case.gamma, options.max_gamma, largest), options.min_gamma),
        shared=options.rectangular == "s",
    )
    if options.radii == "shared":
        case = case.but(radius=np.full(case.n_rows, case.radius[0]))
    return _ending(case, options) if options.terminal else case


def with_terminal(case: Case) -> Case:
    """The model with a last state that stays where it is, pays nothing and is worth nothing."""
    is_last = np.arange(case.n_states) == case.n_states - 1
    is_over = np.repeat(is_last, case.pairs[1])
    rows = {"p": case.p, "lower": case.lower, "upper": case.upper}
    rewards = case.pay.copy()
    rewards[-1] = 0
    return case.but(
        **{k: np.where(is_over[:, None], is_last, x) for k, x in rows.items() if x is not None},
        v=np.where(is_last, 0, case.v),
        radius=np.where(is_over, 0, case.radius),
        rewards=rewards,
        terminal=True,
    )


def _ending(case: Case, options: Options) -> Case | None:
    """A model that reaches its last state soon, whatever nature does."""
    halfway = case.p / 2
    halfway[:, -1] += 0.5
    case = _recentred(case, np.where(case.p[:, -1:] < _LEAST_ENDING, halfway, case.p), options)
    for divisor in (1, 2, 5, 20):
        radius = options.cast(np.clip(case.radius / divisor, *_radius_range(case, options)))
        model = with_terminal(case.but(radius=radius))
        if model.horizon is not None or planning.modulus(model) <= _ORDINARY_GAMMAS[1]:
            return model
    return None


def _radius_range(case: Case, options: Options) -> tuple[float, float]:
    least, most = options.radius_range
    return least / options.radius_unit, min(most / options.radius_unit, case.ball.largest_radius)


def _recentred(case: Case, p: Floats, options: Options) -> Case:
    """A box moves with its centre."""
    p = options.cast(p)
    if case.lower is None:
        return case.but(p=p)
    lower, upper = (options.cast(np.clip(bound + (p - case.p), 0, 1)) for bound in case.box)
    return case.but(p=p, lower=np.minimum(lower, p), upper=np.maximum(upper, p))


def _rows(p: Floats, options: Options) -> Floats:
    if options.centre == "uniform":
        return np.full(p.shape, 1 / p.shape[1])
    least = max(options.min_probability, 1e-30 if options.dtype == "float32" else 0)
    if options.full_support:
        p = np.where(p > 0, p, max(0.01, 2 * least))
    p = _summing_to_one(p)
    is_small = (p > 0) & (p < least)
    return _summing_to_one(np.where(is_small, 2 * least if options.full_support else 0, p))


def _summing_to_one(p: Floats) -> Floats:
    """Rows that already do so up to rounding keep their short decimals."""
    p = np.where(p.any(axis=1, keepdims=True), p, 1.0)
    sums = p.sum(axis=1, keepdims=True)
    return np.where(np.abs(sums - 1) < 3e-16, p, p / sums)


def _values(values: Floats, options: Options) -> Floats:
    return options.cast(values - min(values.min(), 0) if options.nonnegative else values)


def _on_its_axes(rewards: Floats, options: Options) -> Floats:
    """The rewards, made constant along each axis that the function's array does not have."""
    axes = REWARD_AXES[options.rewards]
    kept = tuple(slice(None if axis in axes else 1) for axis in range(rewards.ndim))
    return np.broadcast_to(rewards[kept], rewards.shape)
