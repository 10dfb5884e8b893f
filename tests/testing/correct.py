"""Right answers reached in different ways, with no code from drqi."""

import numpy as np
from scipy import optimize, sparse, special, stats

_TIGHT = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


def scaled(solve):
    """Solve for values in [0, 1]."""

    def function(p, v, *ball):
        spread = np.ptp(v)
        return v.min() + (spread and spread * solve(p, (v - v.min()) / spread, *ball))

    return function


def on_support(solve):
    return lambda p, v, radius: solve(p[p > 0], v[p > 0], radius)


def bisect(is_below, low, high, steps=50):
    for _ in range(steps):
        middle = (low + high) / 2
        low, high = (middle, high) if is_below(middle) else (low, middle)
    return (low + high) / 2


def golden_peak(concave, low, high, steps=60):
    share = (5**0.5 - 1) / 2
    left, right = high - share * (high - low), low + share * (high - low)
    at_left, at_right = concave(left), concave(right)
    for _ in range(steps):
        if at_left < at_right:
            low, left, at_left = left, right, at_right
            right = low + share * (high - low)
            at_right = concave(right)
        else:
            high, right, at_right = right, left, at_left
            left = high - share * (high - low)
            at_left = concave(left)
    return max(at_left, at_right)


def tv_distribution(p, v, radius):
    moved, worst = p.copy(), v.argmin()
    for state in np.argsort(-v):
        taken = min(moved[state], radius) if state != worst else 0
        moved[state] -= taken
        moved[worst] += taken
        radius -= taken
    return moved


def tv_sorting(p, v, radius):
    return tv_distribution(p, v, radius) @ v


def tv_thresholds(p, v, radius):
    return (np.minimum(v[:, None], v) @ p - radius * (v - v.min())).max()


@scaled
def tv_lp(p, v, radius):
    n = len(p)
    signs = np.repeat([1, -1], n)
    bounds = np.column_stack((np.zeros(2 * n), np.append(np.ones(n), p)))
    rules = {"A_ub": [signs > 0], "b_ub": [radius], "A_eq": [signs], "b_eq": [0]}
    change = optimize.linprog(signs * np.tile(v, 2), bounds=bounds, options=_TIGHT, **rules)
    return p @ v + change.fun


def transport_plan(p, v, radius, metric):
    n = len(p)
    costs = (v - v.min()) / (np.ptp(v) or 1)
    leaving = sparse.kron(sparse.eye(n), np.ones((1, n)))
    rules = {"A_ub": [metric.ravel()], "b_ub": [radius], "A_eq": leaving, "b_eq": p}
    options = _TIGHT | {"presolve": False}
    return optimize.linprog(np.tile(costs, n), options=options, **rules).x.reshape(n, n).sum(axis=0)


@scaled
def transport_lp(p, v, radius, metric):
    return transport_plan(p, v, radius, metric) @ v


@scaled
def transport_dual(p, v, radius, metric):
    def dual(price):
        return p @ (v + price * metric).min(axis=1) - price * radius

    return max(dual(0), golden_peak(dual, 0, 1 / metric[metric > 0].min()))


def kl_distribution(p, v, radius):
    w = np.where(p > 0, v - v[p > 0].min(), 0)
    w = w / (w.max() or 1)

    def tilted(log_tilt):
        weights = p * np.exp(-np.exp(log_tilt) * w)
        return weights / weights.sum()

    return tilted(bisect(lambda t: special.kl_div(tilted(t), p).sum() < radius, -30, 30, 36))


@scaled
def kl_bisection(p, v, radius):
    return kl_distribution(p, v, radius) @ v


@on_support
@scaled
def kl_dual(p, v, radius):
    def dual(log_price):
        price = np.exp(log_price)
        return -price * (np.log(p @ np.exp(-v / price)) + radius)

    return max(0, golden_peak(dual, -25, 16, 40))


@on_support
@scaled
def chi2_dual(p, v, radius):
    def dual(log_threshold):
        eta = np.exp(log_threshold)
        return eta - np.sqrt((1 + radius) * (p @ np.maximum(eta - v, 0) ** 2))

    return max(0, golden_peak(dual, -20, 16, 50))


@on_support
@scaled
def chi2_sorting(p, v, radius):
    """On the right set of least states, the answer is a mean less some standard deviations."""
    order = np.argsort(v)
    p, v, best = p[order], v[order], 0
    for size in range(1, len(p) + 1):
        mass = p[:size].sum()
        mean = p[:size] @ v[:size] / mass
        variance = p[:size] @ (v[:size] - mean) ** 2 / mass
        room = radius * mass - p[size:].sum()
        eta = mean + np.sqrt(variance / room) if room > 0 else np.inf
        eta = np.clip(eta, v[size - 1], v[size] if size < len(p) else 1e7)
        best = max(best, eta - np.sqrt((1 + radius) * (p @ np.maximum(eta - v, 0) ** 2)))
    return best


@scaled
def likelihood_dual(p, v, radius):
    def dual(log_gap):
        gap = np.exp(log_gap)
        return gap * np.expm1(p @ np.log1p(v / gap) - radius)

    return max(0, golden_peak(dual, -25, 20, 40))


@scaled
def likelihood_bisection(p, v, radius):
    def level(gap):
        return np.exp(p @ np.log(v + gap) - radius)

    gap = np.exp(bisect(lambda t: level(np.exp(t)) * (p @ (1 / (v + np.exp(t)))) > 1, -60, 16, 36))
    return level(gap) - gap


def interval_distribution(p, v, lower, upper):
    filled = lower.copy()
    for state in np.argsort(v):
        filled[state] = min(upper[state], filled[state] + max(1 - filled.sum(), 0))
    return filled


def interval_sorting(p, v, lower, upper):
    return interval_distribution(p, v, lower, upper) @ v


@scaled
def interval_lp(p, v, lower, upper):
    bounds, options = np.column_stack((lower, upper)), _TIGHT | {"presolve": False}
    return optimize.linprog(v, A_eq=[v * 0 + 1], b_eq=[1], bounds=bounds, options=options).fun


# name: (function, ball, options)
def linf_sorting(p, v, radius):
    return interval_sorting(p, v, np.maximum(p - radius, 0), np.minimum(p + radius, 1))


@on_support
def cvar_thresholds(p, v, radius):
    """Rockafellar and Uryasev's formula."""
    return v.min() if radius == 1 else (v - np.maximum(v[:, None] - v, 0) @ p / (1 - radius)).max()


def contamination_formula(p, v, radius):
    return v.min() + (1 - radius) * p @ (v - v.min())


@scaled
def weighted_tv_dual(p, v, radius, weights):
    def dual(price):
        tolls = price * weights / 2
        return p @ np.minimum(v, (v + tolls).min() + tolls) - price * radius

    return max(golden_peak(dual, 0, 1 / weights.min()), 0)


@scaled
def l2_projection(p, v, radius):
    """Project p - step v on the simplex, for the longest step that stays in the ball."""

    def projected(ln_step):
        aim = p - np.exp(ln_step) * v
        return np.maximum(
            aim - ((np.sort(aim)[::-1].cumsum() - 1) / (1 + np.arange(len(p)))).max(), 0
        )

    return projected(bisect(lambda x: np.linalg.norm(projected(x) - p) < radius, -30, 30, 36)) @ v


INNER = {
    "linf by sorting": (linf_sorting, "linf", {}),
    "cvar by thresholds": (cvar_thresholds, "cvar", {}),
    "contamination by its formula": (contamination_formula, "contamination", {}),
    "weighted tv by its dual": (weighted_tv_dual, "weighted-tv", {}),
    "l2 by projection": (l2_projection, "l2", {}),
    "tv by sorting": (tv_sorting, "tv", {}),
    "tv by thresholds": (tv_thresholds, "tv", {}),
    "tv by an LP": (tv_lp, "tv", {}),
    "wasserstein without a metric": (tv_sorting, "wasserstein", {}),
    "wasserstein by an LP": (transport_lp, "wasserstein", {"metric": True, "max_states": 64}),
    "wasserstein by its dual": (transport_dual, "wasserstein", {"metric": True}),
    "kl by bisection": (kl_bisection, "kl", {}),
    "kl by its dual": (kl_dual, "kl", {}),
    "chi2 by sorting": (chi2_sorting, "chi2", {}),
    "chi2 by its dual": (chi2_dual, "chi2", {}),
    "likelihood by bisection": (likelihood_bisection, "likelihood", {}),
    "likelihood by its dual": (likelihood_dual, "likelihood", {}),
    "interval by sorting": (interval_sorting, "interval", {}),
    "interval by an LP": (interval_lp, "interval", {}),
}


def bellman_of(inner):
    def bellman(transitions, rewards, gamma, v, *ball):
        def row(s, a):
            own = [part[s, a] if np.ndim(part) == 3 else part for part in ball]
            return inner(transitions[s, a], v, *own)

        worst = [row(*pair) for pair in np.ndindex(rewards.shape)]
        return rewards + gamma * np.reshape(worst, rewards.shape)

    return bellman


def tv_bellman(transitions, rewards, gamma, v, radius):
    duals = transitions @ np.minimum(v[:, None], v) - radius * (v - v.min())
    return rewards + gamma * duals.max(axis=-1)


def solver_of(bellman):
    """Value iteration, stopped by the span of the last step."""

    def solver(transitions, rewards, gamma, *ball):
        v = np.zeros(len(rewards))
        while True:
            q = bellman(transitions, rewards, gamma, v, *ball)
            step, v = q.max(axis=1) - v, q.max(axis=1)
            if gamma * np.ptp(step) <= 1e-8 * np.ptp(rewards) + 1e-14 * np.abs(v).max():
                return v + gamma / (1 - gamma) * step.mean(), q.argmax(axis=1)

    return solver


tv_solver = solver_of(tv_bellman)


def subset_radius(counts, delta):
    return np.sqrt((len(counts) * np.log(2) - np.log(delta)) / (2 * counts.sum()))


def types_radius(counts, delta):
    """The method of types bounds KL(estimate, truth)."""
    return (len(counts) * np.log(counts.sum() + 1) - np.log(delta)) / counts.sum()


def binomial_box(counts, delta):
    tail, misses = delta / (2 * len(counts)), counts.sum() - counts
    lower = stats.beta.ppf(tail, np.maximum(counts, 1), misses + 1) * (counts > 0)
    return lower, np.where(misses > 0, stats.beta.isf(tail, counts + 1, np.maximum(misses, 1)), 1)


def estimates(log):
    """Visits, mean rewards and empirical transitions."""
    shape = (len(log.state_space), len(log.action_space))
    moves, paid = np.zeros((*shape, shape[0])), np.zeros(shape)
    np.add.at(moves, (log.states, log.actions, log.next_states), 1)
    np.add.at(paid, (log.states, log.actions), log.rewards)
    visits = moves.sum(axis=2)
    return visits, paid / np.maximum(visits, 1), moves / np.maximum(visits, 1)[..., None]


def learner_of(penalty, unseen=0.0):
    """Iteration from below, with `penalty(visits, gamma, delta)` taken off each step."""

    def learner(log, gamma, delta):
        visits, rewards, transitions = estimates(log)
        paid = rewards - penalty(np.maximum(visits, 1), gamma, delta)
        v, moves = np.zeros(len(visits)), gamma * transitions
        for _ in range(30):
            q = np.where(visits > 0, np.maximum(paid + moves @ v, 0), unseen)
            v = q.max(axis=1)
        return q.argmax(axis=1), v[0]

    return learner


def hoeffding_penalty(visits, gamma, delta):
    """Covers each mean reward and, through every subset of states, each row."""
    level = np.log(2 * visits.size / delta)
    moved = np.sqrt((level + len(visits) * np.log(2)) / (2 * visits)) * (len(visits) > 1)
    return np.sqrt(level / (2 * visits)) + gamma / (1 - gamma) * moved
