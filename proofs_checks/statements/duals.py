"""Each ball's dual, derived from the Lagrangian of min P.v and compared with the solver.

The multiplier of the ball is `lam` and that of sum P = 1 is `eta`. The Lagrangian separates over
the states, so it is minimised one coordinate at a time. Three states stand for any number.
Each ball's function returns the dual that it derives, and the one that is stated.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import sympy
from sympy import Max, Min, exp, log, sqrt

import drqi
from drqi.core.balls import BALLS, Ball, Interval, Wasserstein
from drqi.proofs_checks import claim
from drqi.proofs_checks.claim import Judgement
from drqi.proofs_checks.judging import Instance, all_of, equality, identities

P, lam, rho, gap = sympy.symbols("P lambda rho gap", positive=True)
eta = sympy.Symbol("eta", real=True)
v = sympy.symbols("v:3", real=True)
q = sympy.symbols("q:3", positive=True)
lower, slack = sympy.symbols("l:3", positive=True), sympy.symbols("w:3", positive=True)
STATES = range(3)


def _mean(term: Callable[[int], Any]) -> Any:
    return sum(q[j] * term(j) for j in STATES)


def _stationary(function: Any, variable: Any) -> Any:
    """The value at the only stationary point."""
    (point,) = sympy.solve(function.diff(variable), variable)
    return function.subs(variable, point)


def _tv() -> tuple[Any, Any]:
    # TV is the mass taken away, sum (q - P)+. Each term is piecewise linear in P, and bounded below
    # only if eta <= v. The dual rises with eta, so eta is v0, the least value.
    def least(j: int) -> Any:
        term = P * (v[j] - v[0]) + lam * Max(q[j] - P, 0)
        return q[j] * Min(*(sympy.expand(term.subs(P, corner) / q[j]) for corner in (0, q[j])))

    stated = _mean(lambda j: Min(v[j], eta)) - rho * (eta - v[0])
    return (v[0] - lam * rho + sum(least(j) for j in STATES)).subs(lam, eta - v[0]), stated


def _wasserstein() -> tuple[Any, Any]:
    # The Lagrangian is linear in the plan, so each source sends all its mass to one target.
    plan = sympy.Matrix(3, 3, sympy.symbols("plan:9"))
    moved = sum(plan[i, j] * abs(i - j) for i in STATES for j in STATES)
    lagrangian = sum(plan[i, j] * v[j] for i in STATES for j in STATES) + lam * (moved - rho)
    constant = lagrangian.subs(dict.fromkeys(plan, 0))
    stated = _mean(lambda i: Min(*(v[j] + lam * abs(i - j) for j in STATES))) - lam * rho
    return constant + _mean(lambda i: Min(*(lagrangian.diff(plan[i, j]) for j in STATES))), stated


def _kl() -> tuple[Any, Any]:
    term = _stationary(P * (v[0] - eta) + lam * P * log(P / q[0]), P)
    weight = sympy.simplify(sympy.expand_log(term, force=True) / (q[0] * exp(-v[0] / lam)))
    total = sympy.Symbol("Z", positive=True)
    best = sympy.expand(_stationary(eta - lam * rho + weight * total, eta), force=True)
    stated = -lam * log(_mean(lambda j: exp(-v[j] / lam))) - lam * rho
    return best.subs(total, _mean(lambda j: exp(-v[j] / lam))), stated


def _chi2() -> tuple[Any, Any]:
    # The constraint is sum P^2 / q <= 1 + rho. A state with v above eta gets P = 0.
    weight = _stationary(-P * gap + lam * P**2 / q[0], P) / (q[0] * gap**2)
    total = sympy.Symbol("M", positive=True)
    best = _stationary(eta - lam * (1 + rho) + weight * total, lam)
    stated = eta - sqrt((1 + rho) * _mean(lambda j: Max(eta - v[j], 0) ** 2))
    return best.subs(total, _mean(lambda j: Max(eta - v[j], 0) ** 2)), stated


def _likelihood() -> tuple[Any, Any]:
    # Per unit of q, each term is affine in log(v - eta), so their sum depends on its mean alone.
    term = _stationary(P * gap + lam * q[0] * log(q[0] / P), P) / q[0]
    mean = sympy.Symbol("G", real=True)
    dual = eta - lam * rho + sympy.expand(term).subs(log(gap), mean)
    stated = eta + exp(_mean(lambda j: log(v[j] - eta)) - rho)
    return sympy.expand(_stationary(dual, lam)).subs(mean, _mean(lambda j: log(v[j] - eta))), stated


def _interval() -> tuple[Any, Any]:
    terms = [P * (v[j] - eta) for j in STATES]
    ends = [(lower[j], lower[j] + slack[j]) for j in STATES]
    stated = eta + sum(lower[j] * (v[j] - eta) - slack[j] * Max(eta - v[j], 0) for j in STATES)
    return eta + sum(Min(*(terms[j].subs(P, end) for end in ends[j])) for j in STATES), stated


_DUALS = {
    "tv": (_tv, "E_q min(v, eta) - rho (eta - min v)"),
    "wasserstein": (_wasserstein, "E_q min_j (v_j + lambda cost(., j)) - lambda rho"),
    "kl": (_kl, "-lambda log E_q exp(-v / lambda) - lambda rho"),
    "chi2": (_chi2, "eta - sqrt((1 + rho) E_q (eta - v)_+^2)"),
    "likelihood": (_likelihood, "eta + exp(E_q log(v - eta) - rho), for eta <= min v"),
    "interval": (_interval, "eta + sum of lower (v - eta) - (upper - lower) (eta - v)_+"),
}


def _pieces(ball: str, derived: Any, stated: Any) -> dict[str, tuple[Any, Any]]:
    """Both forms, for each number of states that lie below the threshold eta."""
    if ball not in ("tv", "chi2", "interval"):
        return {"dual": (derived, stated)}
    sizes = sympy.symbols("g:3", positive=True)
    pieces = {}
    for below in (1, 2, 3):
        where = {v[j]: eta + (-sizes[j] if j < below else sizes[j]) for j in STATES}
        where[q[0]] = 1 - q[1] - q[2]
        pieces[f"{below} below eta"] = (derived.subs(where), stated.subs(where))
    return pieces


def _gaps(ball: str, dual: Any, cases: int) -> Iterator[Instance]:
    """The derived dual at the solver's multiplier, against the solver's minimum."""
    function = sympy.lambdify([v, q, lower, slack, rho, lam, eta], dual, "math")
    rng = np.random.default_rng(0)
    for _ in range(cases):
        values, centre = np.sort(rng.random(3)), rng.dirichlet([8] * 3)
        radius = rng.uniform(0.01, 0.08)
        shape: Ball
        if ball == "interval":
            shape = Interval(centre * (1 - radius), centre * (1 + radius))
        elif ball == "wasserstein":
            shape = Wasserstein(radius, [[abs(i - j) for j in STATES] for i in STATES])
        else:
            shape = BALLS[ball](radius)
        worst = drqi.worst_case(centre, values, shape)
        box = (centre * (1 - radius), 2 * centre * radius)
        value = function(values, centre, *box, radius, worst.dual, worst.dual)
        inputs = {"v": values.tolist(), "q": centre.tolist(), "rho": radius}
        yield Instance(value, float(worst.value), inputs)


def check_dual(quick: bool, *, ball: str, error: Any = 0) -> Judgement:
    derived, stated = _DUALS[ball][0]()
    symbolic = identities(_pieces(ball, derived, stated + error))
    return all_of(
        symbolic,
        equality(
            _gaps(ball, derived, 10 if quick else 200), "the dual's value", "the solver's minimum"
        ),
    )


CLAIMS = [
    claim.symbolic(
        f"dual-{ball}",
        f"The least P.v over the {ball} ball is the greatest value of {words}.",
        "Three states with symbolic values; the derived dual must also meet the solver's minimum.",
        partial(check_dual, ball=ball),
    )
    for ball, (_, words) in _DUALS.items()
]
