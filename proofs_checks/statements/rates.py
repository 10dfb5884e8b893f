"""The rates of Table 1 and of the slides, and the inequalities between their coefficients.

The sources give the rates without constants.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import rel_entr

import drqi
from drqi.core.arrays import Floats, Ints
from drqi.core.mdp import MDP
from drqi.proofs_checks import bounds, claim, exponents, measuring, worlds
from drqi.proofs_checks.claim import Judgement
from drqi.proofs_checks.formulas import FORMULAS
from drqi.proofs_checks.judging import Instance, inequality, open_constant
from drqi.proofs_checks.multinomial import DIVERGENCES, estimate
from drqi.proofs_checks.quantities import concentrability, occupancy, robust_concentrability
from drqi.proofs_checks.setting import Setting
from drqi.proofs_checks.truth import Truth
from drqi.proofs_checks.worlds import Size, World
from drqi.simulate.worlds import random_mdp

# The published penalties are so large that the loss takes this much data to leave its ceiling.
_PENALISED = Size(samples=10**15, states=16, shift=32)
_UPPER = {
    "drqi": ("tv", Size()),
    "vi-lcb": ("vi-lcb", replace(_PENALISED, horizon=3)),
    "vi-lcb-bernstein": ("vi-lcb-bernstein", _PENALISED),
    "drvi-lcb": ("drvi-lcb", replace(_PENALISED, sigma=0.04)),
}
_BALL = drqi.KL(0.1)
_COEFFICIENTS = {
    "1": lambda *_: 1,
    "1/S": lambda mdp, *_: 1 / mdp.n_states,
    "A": lambda mdp, *_: mdp.n_actions,
    "C*": concentrability,
    "C*_clipped": partial(concentrability, clipped=True),
    "C*_rob": partial(robust_concentrability, ball=_BALL),
}


def check_upper(quick: bool, *, name: str, factor: Any = 1) -> Judgement:
    method, base = _UPPER[name]
    formula = FORMULAS[name].times(factor)
    return exponents.on_hard_models(quick, formula, method, exponents.axes(quick, base))


def _twins(rate: float, share: float, samples: int) -> tuple[list[float], float]:
    """Two actions' chances of death, and how often any method must mistake which is which.

    Exchanging the two moves the law of the log by `divergence`, so by Pinsker's inequality no test
    tells the two models apart more reliably than this.
    """
    deaths = [rate, rate + math.sqrt(rate * (1 - rate) / (2 * samples * share))]
    first, second = (np.array([death, 1 - death]) for death in deaths)
    divergence = samples * share * float((rel_entr(first, second) + rel_entr(second, first)).sum())
    return deaths, (1 - math.sqrt(divergence / 2)) / 2


def _world(mdp: MDP, deciding: int, share: float, sigma: float | None = None) -> World:
    """Both actions of the first states get `share`, and the absorbing states the rest."""
    pairs = np.zeros((mdp.n_states, 2))
    absorbing = 1 if sigma is None else 2
    pairs[:deciding], pairs[-absorbing:, 0] = share, (1 - 2 * deciding * share) / absorbing
    return World(mdp, pairs, sigma)


def _lifetimes(size: Size, *, one_start: bool) -> tuple[World, float]:
    living, share = size.states - 1, 1 / (size.states * size.shift)
    deciding = 1 if one_start else living
    deaths, error = _twins(1 / size.horizon, share, size.samples)
    start = (np.arange(living) < deciding) / deciding
    mdp = worlds.lifetimes(size.gamma, np.tile(deaths, (living, 1)), start)
    world = _world(mdp, deciding, share)
    return world, error * Truth(mdp).loss(np.tile([0.0, 1.0], (size.states, 1)))


def _one_gamble(size: Size) -> tuple[World, float]:
    """Each first state leads once to lasting reward or, rarely, to none."""
    deciding, sigma = size.states - 2, math.log(size.horizon) / 2
    share = 1 / (size.horizon * deciding * size.shift)
    deaths, error = _twins(1 / size.horizon, share, size.samples)
    rows = np.zeros((size.states, 2, size.states))
    rows[:-2, :, -2:] = gambles = [[1 - death, death] for death in deaths]
    rows[-2, :, -2] = rows[-1, :, -1] = 1
    rewards = np.outer(np.arange(size.states) == deciding, [1, 1])
    mdp = MDP(rows, rewards, size.gamma, start=(np.arange(size.states) < deciding) / deciding)
    better, worse = np.ravel(drqi.worst_case(gambles, [size.horizon, 0], drqi.KL(sigma)).value)
    return _world(mdp, deciding, share, sigma), error * size.gamma * (better - worse)


_LOWER: dict[str, tuple[Callable[[Size], tuple[World, float]], Size]] = {
    "minimax": (partial(_lifetimes, one_start=False), Size()),
    "minimax-clipped": (partial(_lifetimes, one_start=True), Size()),
    "minimax-robust": (_one_gamble, Size(samples=10**15, states=16, horizon=3000)),
}


def check_lower(quick: bool, *, name: str, factor: Any = 1) -> Judgement:
    """With each state's better action decided by a coin, every method's mean loss is this large."""
    build, base = _LOWER[name]

    def point(size: Size) -> tuple[Size, Setting, float]:
        world, risk = build(size)
        setting = measuring.setting_for(world)
        bounds.loss_bound(name, setting, size.samples)  # Refuses a model outside the conditions.
        return size, setting, risk

    lines = exponents.axes(quick, base)
    points = {size: point(size) for size in {size for line in lines.values() for size in line}}
    formula = FORMULAS[name].times(factor)
    measured = {axis: [points[size] for size in line] for axis, line in lines.items()}
    return exponents.compared(formula, measured, lower=True)


def check_version_space(quick: bool, *, state_power: int = 2) -> Judgement:
    """Uniform rows are the hardest to estimate in total variation."""
    rng = np.random.default_rng(0)

    def needed(samples: int = 10**9, states: int = 8, actions: int = 2) -> float:
        cells = np.full(states**2 * actions, 1 / (states**2 * actions))
        counts = rng.multinomial(samples, cells, 40 if quick else 1000).astype(np.float64)
        errors = DIVERGENCES["tv"](np.array(1 / states), estimate(counts.reshape(-1, states)))
        width = np.quantile((errors**2).reshape(len(counts), -1).mean(axis=1), 1 - measuring.DELTA)
        return float(width * samples / (states**state_power * actions))

    return open_constant(
        {
            "N": {samples: needed(samples=samples) for samples in (10**6, 10**9, 10**12)},
            "S": {states: needed(states=states) for states in (8, 16, 32)},
            "A": {actions: needed(actions=actions) for actions in (2, 8, 32)},
        }
    )


def _upper(claim_id: str, name: str, statement: str, source: str = "") -> claim.Claim:
    hypotheses = "Independent pairs, known rewards, the published penalty; logarithms are dropped."
    check = partial(check_upper, name=name)
    return claim.simulated(claim_id, statement, hypotheses, check, "order-only", source=source)


def _lower(claim_id: str, name: str, rate: str, conditions: str) -> claim.Claim:
    statement = f"On some model, every method loses a constant times {rate}."
    hypotheses = f"{conditions} The risk is bounded exactly, by Assouad's argument, at each size."
    check = partial(check_lower, name=name)
    return claim.enumerated(claim_id, statement, hypotheses, check, "order-only")


def _models(count: int, uniform: bool) -> Iterator[tuple[MDP, Ints, Floats, dict[str, Any]]]:
    """A bandit, then random models. Some logs follow the policy, which makes C* as small as 1."""
    bandit, pairs = MDP([[[1], [1]]], [[1, 0]], 0.5), [0.5, 0.5] if uniform else [0.01, 0.99]
    yield bandit, np.array([0]), np.array([pairs]), {"S": 1, "A": 2, "data": pairs}
    for seed in range(count):
        rng = np.random.default_rng(seed)
        states, actions = rng.integers(2, 6, 2).tolist()
        mdp = random_mdp(states, actions, 2, rng.uniform(0.3, 0.95), seed)
        best = drqi.solve(mdp, _BALL).policy
        shares = rng.dirichlet(np.full(states * actions, 5)).reshape(states, actions)
        if uniform:
            shares = np.full(shares.shape, 1 / shares.size)
        elif seed % 3 == 0:
            shares = occupancy(mdp, best)
        yield mdp, best.astype(np.int64), shares, {"S": states, "A": actions, "seed": seed}


def check_order(quick: bool, *, names: tuple[str, ...], uniform: bool = False) -> Judgement:
    """Each named coefficient is at most the next."""
    cases = []
    for *given, inputs in _models(12 if quick else 200, uniform):
        values = [_COEFFICIENTS[name](*given) for name in names]  # type: ignore[operator]
        for at, name in enumerate(names[1:]):
            inequality_text = {"inequality": f"{names[at]} <= {name}"}
            cases.append(Instance(values[at], values[at + 1], inequality_text | inputs))
    return inequality(cases, "each coefficient", "the next")


def _order(
    name: str, names: tuple[str, ...], hypotheses: str, uniform: bool = False
) -> claim.Claim:
    statement, check = " <= ".join(names) + ".", partial(check_order, names=names, uniform=uniform)
    return claim.tested(f"slides-{name}", statement, hypotheses, check)


_ANY = "Any model without endings, and any distribution of the logged pairs."


CLAIMS = [
    _upper("table-1-drqi", "drqi", "DRQI loses of the order sqrt(S^2 C* H^4 / N)."),
    _upper(
        "table-1-vi-lcb",
        "vi-lcb",
        "VI-LCB with Hoeffding's penalty loses of the order sqrt(S C* H^5 / N).",
    ),
    claim.simulated(
        "table-1-model-pessimism",
        "Model pessimism loses of the order sqrt(S^2 A C* H^4 / N).",
        "It has no tractable algorithm, so none is run. Its loss is at most H^2 sqrt(C* w) times a "
        "constant, where w is the mean squared error of a row; the check is that w ~ S^2 A / N.",
        check_version_space,
        "order-only",
    ),
    _lower("table-1-lower-bound", "minimax", "sqrt(S (C* - 1) H^3 / N)", "C* >= 2."),
    _upper(
        "slides-vi-lcb",
        "vi-lcb-bernstein",
        "VI-LCB with Bernstein's penalty loses of the order sqrt(S C*_clipped H^3 / N).",
        source="slides, and Table 1",
    ),
    _lower(
        "slides-vi-lcb-lower-bound",
        "minimax-clipped",
        "sqrt(S C*_clipped H^3 / N)",
        "gamma >= 2/3, S >= 2, C*_clipped >= 8 gamma/S and epsilon <= H/42.",
    ),
    _upper(
        "slides-drvi-lcb",
        "drvi-lcb",
        "DRVI-LCB loses robust value of the order sqrt(S C*_rob H^4 / (Pmin sigma^2 N)).",
    ),
    _lower(
        "slides-drvi-lcb-lower-bound",
        "minimax-robust",
        "sqrt(S C*_rob H^2 / (Pmin sigma^2 N)) of robust value",
        "H >= e^8, S >= log H, C*_rob >= 8/S, sigma = log(H)/2 and a small epsilon.",
    ),
    _order("concentrability", ("1", "C*"), _ANY),
    _order("clipped", ("1/S", "C*_clipped", "C*"), _ANY),
    _order(
        "robust",
        ("C*_clipped", "C*_rob", "A"),
        "Full coverage, which the slides do not define. It is read as a generative model, which "
        "logs all pairs equally often.",
        uniform=True,
    ),
]
