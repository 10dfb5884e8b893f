"""Steps of the tabular analysis: Eqs. (10) and (14), and the bounds on total variation.

Theorem 3's proof is also checked as a chain of numbers, from the loss up to the bound.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import sympy

import drqi
from drqi.confidence.radii import tv_radius
from drqi.core.arrays import Floats, Ints
from drqi.core.mdp import MDP
from drqi.proofs_checks import bounds, claim, formulas, judging, measuring, worlds
from drqi.proofs_checks.claim import Judgement, ResultTable
from drqi.proofs_checks.judging import Instance
from drqi.proofs_checks.multinomial import DIVERGENCES, estimate
from drqi.proofs_checks.quantities import occupancy
from drqi.proofs_checks.study import Study
from drqi.proofs_checks.truth import Truth
from drqi.proofs_checks.worlds import World
from drqi.simulate.worlds import random_mdp

_HORIZON = 10
_SAMPLES = 10**9
# Step (15c) is an equality where both actions agree, so a solver's error would read as a failure.
_TOL = 1e-12
_STEPS = (
    "(14a) the robust value is below the true one",
    "(14b) K sweeps come near the robust optimum",
    "(15c) the optimal action in place of the robust one, unrolled",
    "(17g) the true row is within rho of the estimate",
    "(17h) so is nature's row",
    "(18i) Lemma 1 takes the mean over logs",
    "(18j) the data's shares are at least d*/C*",
    "(18k) Cauchy-Schwarz over the states",
)


def _on_one_log(study: Study, seed: int, best: Ints, visited: Floats) -> list[float]:
    """The loss and the right sides up to Eq. (17). `visited` is the occupancy of the states."""
    mdp = study.truth.tabular
    horizon, log = 1 / (1 - mdp.gamma), study.draw(_SAMPLES, seed)[0]
    optimum = horizon * float(visited @ mdp.rewards[np.arange(mdp.n_states), best])
    tail = 2 * mdp.gamma ** ((study.iterations or 0) + 1) * horizon**2
    counts = np.zeros((*mdp.allowed.shape, mdp.n_states))
    counts[log.state_indices, log.action_indices, log.next_indices] = log.counts
    visits = counts.sum(axis=2)
    centres = estimate(counts + (visits == 0)[..., None] * 1.0)
    radius = tv_radius(visits, mdp.n_states, measuring.DELTA / visits.size)
    model, ball = MDP(centres, mdp.rewards, mdp.gamma, start=mdp.start), drqi.TV(radius)
    policy = study.learn({"method": "tv"}, log, seed).policy
    robust = drqi.solve(model, ball, tol=_TOL)
    used = (np.arange(mdp.n_states), best)
    worst = drqi.worst_case(centres[used], robust.values, drqi.TV(radius[used])).value
    expected = np.asarray(mdp.transitions @ robust.values).reshape(visits.shape)[used]

    def unrolled(per_state: Floats) -> float:
        return float(mdp.gamma * horizon * visited @ per_state) + tail

    return [
        study.truth.loss(policy),
        optimum - drqi.evaluate(model, policy, ball).start_value,
        optimum - robust.start_value + tail,
        unrolled(expected - worst),
        unrolled(2 * horizon * radius[used] + centres[used] @ robust.values - worst),
        unrolled(4 * horizon * radius[used]),
    ]


def _chain(world: World, logs: int, moment: float) -> list[float]:
    mdp, horizon = world.model, world.horizon
    sweeps = math.ceil(horizon * math.log(1e6 * horizon**2))
    study = Study(Truth(mdp), world.pairs, iterations=sweeps)
    best = study.truth.best_logged(world.pairs)
    visited = occupancy(mdp, best).sum(axis=1)
    drawn = [_on_one_log(study, seed, best, visited) for seed in range(logs)]
    setting = measuring.setting_for(world)
    spread = max(mdp.n_states, 2 * math.log(2 * world.pairs.size / measuring.DELTA))
    scale = 4 * moment * mdp.gamma * horizon**2 * math.sqrt(spread / _SAMPLES)
    tail = 2 * mdp.gamma ** (sweeps + 1) * horizon**2
    shares = world.pairs[np.arange(mdp.n_states), best]
    return [
        *np.mean(drawn, axis=0).tolist(),
        scale * float(visited[visited > 0] @ shares[visited > 0] ** -0.5) + tail,
        scale * float(np.sqrt(visited * (setting.concentrability or 0)).sum()) + tail,
        bounds.loss_bound("theorem-3", setting, _SAMPLES, iterations=sweeps),
    ]


def check_steps(quick: bool, *, moment: float = 16) -> Judgement:
    models = {
        "FrozenLake": worlds.frozenlake(),
        "random": worlds.random(),
        "hard": measuring.shrinking("tv", _SAMPLES),
    }
    cases, tables, costliest = [], [], set()
    for name, world in models.items():
        sides = pairwise(_chain(world, 2 if quick else 50, moment))
        rows = [
            (step, left, right, right / left if left > 1e-11 else math.inf)
            for step, (left, right) in zip(_STEPS, sides, strict=True)
        ]
        cases += [
            Instance(left, right, {"model": name, "step": step}) for step, left, right, _ in rows
        ]
        tables.append(
            ResultTable(f"{name}, N = 1e9", ("step", "left", "right", "factor lost"), rows)
        )
        costliest.add(max(rows[1:], key=lambda row: row[3])[0].split()[0])
    found = judging.inequality(cases, "the left side of a step", "its right side", *tables)
    if found.verdict == "fails":
        return found
    steps = " and ".join(sorted(costliest))
    return replace(found, summary=f"all {len(cases)} steps are true; most is lost at {steps}")


def _rows(quick: bool) -> Iterator[tuple[Floats, Floats, float]]:
    """A centre, values in [0, H], and a radius in (0, 1]."""
    yield np.array([0.5, 0.5]), np.array([0.0, 1.0]), 0.2
    rng = np.random.default_rng(0)
    for _ in range(30 if quick else 1000):
        size = rng.integers(2, 8)
        centre = rng.dirichlet(np.full(size, 0.5))
        yield centre, _HORIZON * rng.random(size), min(1, rng.uniform(0.01, 1.1) ** 3)


def _objective(eta: float, q: Floats, v: Floats, rho: float) -> float:
    return float(q @ np.maximum(eta - v, 0) - eta + rho * max(eta - v.min(), 0))


def check_dual_value(quick: bool, *, sign: int = -1) -> Judgement:
    """The objective is piecewise linear, so its least value is at a kink or at an end."""
    cases = []
    for q, v, rho in _rows(quick):
        dual = sign * min(_objective(eta, q, v, rho) for eta in [*v, 0, 2 * _HORIZON / rho])
        inputs = {"q": q.tolist(), "V": v.tolist(), "rho": rho}
        cases.append(Instance(dual, float(drqi.worst_case(q, v, drqi.TV(rho)).value), inputs))
    return judging.equality(cases, "the dual's value", "the worst case")


def check_curvature(quick: bool, *, sign: int = -1) -> Judgement:
    cases = []
    for q, v, rho in _rows(quick):
        etas = (v.min(), v.max(), 2 * v.max() - v.min())
        low, middle, high = (sign * _objective(eta, q, v, rho) for eta in etas)
        inputs = {"q": q.tolist(), "V": v.tolist(), "rho": rho, "eta": etas}
        cases.append(Instance((low + high) / 2, middle, inputs))
    return judging.inequality(cases, "the chord", "the function at its midpoint")


def check_sweeps(quick: bool, *, tail: Any) -> Judgement:
    bound = sympy.lambdify([formulas.gamma, formulas.H, formulas.K], tail, "math")
    models = [(f"delayed reward {k}", Truth(worlds.delayed(k).model).tabular, 1e-6) for k in (1, 2)]
    for seed in range(4 if quick else 100):
        gamma = (0.1, 0.5, 0.9)[seed % 3]
        models.append((f"random {seed}", random_mdp(6, 3, 2, gamma, seed), 0.1 * (seed % 2)))
    cases = []
    for name, mdp, radius in models:
        ball, values = drqi.TV(radius), np.zeros(mdp.n_states)
        best = drqi.solve(mdp, ball)
        for sweeps in range(1, 5):
            q = drqi.bellman(mdp, values, ball)
            values, greedy = q.max(axis=1), drqi.evaluate(mdp, q.argmax(axis=1), ball)
            loss = (best.values - greedy.values).max() - best.error_bound - greedy.error_bound
            inputs = {"model": name, "gamma": mdp.gamma, "radius": radius, "K": sweeps}
            cases.append(Instance(loss, bound(mdp.gamma, 1 / (1 - mdp.gamma), sweeps), inputs))
    return judging.inequality(cases, "the loss of robust value", "the term in K")


def check_mean_error(quick: bool, *, divergence: str, bound: Callable[[float], float]) -> Judgement:
    """The values in [0, 1] whose means differ most are 1 where P exceeds Q, and 0 elsewhere."""
    pairs = [(np.array([0.6, 0.4]), np.array([0.5, 0.5]))]
    rng = np.random.default_rng(0)
    for _ in range(200 if quick else 20_000):
        q, far = rng.dirichlet(np.ones(rng.integers(2, 8)), 2)
        pairs.append((q + rng.uniform(0.01, 1) * (far - q), q))
    cases = []
    for p, q in pairs:
        error, apart = float((p - q) @ (p > q)), float(DIVERGENCES[divergence](p, q))
        cases.append(Instance(error, bound(apart), {"P": p.tolist(), "Q": q.tolist()}))
    return judging.inequality(cases, "the error of the mean", "the bound")


_EQ_10 = "E_q (eta - V)_+ - eta + rho (eta - min V)_+"
_VALUES = "V lies in [0, H]"
_SWEEPS = "After K robust sweeps from 0, the greedy policy's robust value is within {} of the best."


CLAIMS = [
    claim.simulated(
        "theorem-3-steps",
        "Each inequality from Eq. (14) to Eq. (18) is true.",
        "Both sides are means over logs. K is so large that its term is about 1e-6; for a small K, "
        "see eq-14.",
        check_steps,
        source="Theorem 3, proof",
    ),
    claim.tested(
        "eq-10",
        f"The worst case over a total variation ball is minus the least value of {_EQ_10}, for eta "
        "in [0, 2H/rho].",
        f"{_VALUES}, and rho > 0: at 0 the range is undefined.",
        check_dual_value,
    ),
    claim.tested(
        "eq-10-concave",
        f"Eq. (10) is a concave optimisation: minus ({_EQ_10}) is concave in eta.",
        f"{_VALUES}.",
        check_curvature,
        source="Eq. (10), the text below it",
    ),
    claim.tested(
        "eq-14",
        _SWEEPS.format("2 gamma^(K+1) H^2"),
        "Rewards lie in [0, 1]. The witness pays 0.001 and then nothing, or nothing and then 1 for "
        "ever.",
        partial(check_sweeps, tail=formulas.PRINTED_TAIL),
        "fails",
        source="Eq. (14), step (b)",
        remark="One exponent is off by one: 2 gamma^K H^2 is right. The printed term is right for "
        "gamma >= 1/3, and vanishes as K grows, so no rate in N changes.",
    ),
    claim.tested(
        "eq-14-repaired",
        _SWEEPS.format("gamma^K H"),
        "Rewards lie in [0, 1], so the iterates only rise.",
        partial(check_sweeps, tail=formulas.REPAIRED_TAIL),
    ),
    claim.tested(
        "theorem-5-pinsker",
        "The means of V under P and Q differ by at most sqrt(2 log(2) KL(P, Q)) max V.",
        "KL is in nats, and V >= 0.",
        partial(
            check_mean_error, divergence="kl", bound=lambda kl: math.sqrt(2 * math.log(2) * kl)
        ),
        source="Theorem 5, proof, step (a)",
        remark="The constant is that of Pinsker's inequality in bits. In nats it still suffices, "
        "since V >= 0 makes the error at most TV max V.",
    ),
    claim.tested(
        "theorem-6-distance",
        "The means of V under P and Q differ by at most 2 sqrt(chi2(P, Q)) max V.",
        "V >= 0, so the error is at most TV max V.",
        partial(check_mean_error, divergence="chi2", bound=lambda chi2: 2 * math.sqrt(chi2)),
        source="Theorem 6, proof, step (a)",
    ),
]
