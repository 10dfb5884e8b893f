"""A bound against the measured loss of `drqi.fit`: how often it is violated, and its exponents."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

import drqi
from drqi.core.arrays import Floats, Ints
from drqi.proofs_checks import bounds, judging, quantities, worlds
from drqi.proofs_checks.bounds import Setting
from drqi.proofs_checks.claim import Judgement, Plot, ResultTable
from drqi.proofs_checks.formulas import Formula
from drqi.proofs_checks.worlds import Size, World

CONFIDENT = "S (with delta = exp(-S^2/2))"

# Smaller losses are the rounding error of two policy evaluations.
_NO_LOSS = 1e-11
# How each axis is read from a model's measured coefficients.
_READINGS: dict[str, Callable[[Setting, Size], Any]] = {
    "N": lambda _, size: size.samples,
    "S": lambda setting, _: setting.states,
    CONFIDENT: lambda setting, _: setting.states,
    "C*": lambda setting, _: setting.concentrability,
    "H": lambda _, size: size.horizon,
    "d": lambda setting, _: setting.dimension,
    "1/coverage": lambda setting, _: setting.coverage and 1 / setting.coverage,
    "1/sigma": lambda _, size: size.sigma and 1 / size.sigma,
}
DELTA = 0.05
LINEAR = "lm-drqi"
ONE_HOT = "lm-drqi, one-hot"

_LEAST_GAP, _GREATEST_GAP = 1e-6, 0.5
_BISECTIONS = 10
_FOOLED_SHARE = 0.9
_PILOT_SEED = 10**9


@dataclass(frozen=True, eq=False)
class Runs:
    """For each seed, the policy's loss and the lower bound that `fit` gave for its value."""

    world: World
    samples: int
    losses: Floats
    lower_bounds: Floats


def learn(
    method: str, world: World, counts: Ints, delta: float = DELTA, iterations: int | None = None
) -> tuple[Ints, float | None]:
    """The policy and its certificate, with all declared that the paper takes as known."""
    mdp = world.mdp
    states, actions, next_states = logged = np.nonzero(counts)
    log = drqi.Log(
        states,
        actions,
        mdp.rewards[states, actions],
        next_states,
        counts=counts[logged],
        state_space=mdp.n_states,
        action_space=mdp.n_actions,
    )
    known: dict[str, Any] = {"rewards": mdp.rewards, "sigma": world.sigma}
    if method in (LINEAR, ONE_HOT):
        method = LINEAR
        known = {"features": world.features, "theta": world.theta, "form": "B"}
    fit = drqi.fit(
        log,
        gamma=mdp.gamma,
        reward_range=(0, 1),
        delta=delta,
        method=method,
        sampling="independent",
        start=mdp.start,
        iterations=iterations,
        seed=0,
        **known,
    )
    return np.array([fit.policy[state] for state in range(mdp.n_states)]), fit.lower_bound


@cache
def runs(
    method: str,
    world: World,
    samples: int,
    seeds: int,
    delta: float = DELTA,
    iterations: int | None = None,
) -> Runs:
    fits = [learn(method, world, world.counts(samples, s), delta, iterations) for s in range(seeds)]
    losses = world.optimum - np.array([world.value(actions) for actions, _ in fits])
    return Runs(world, samples, losses, np.array([bound for _, bound in fits], dtype=np.float64))


def base_size(method: str) -> Size:
    """Large enough for lower-order terms to have faded. A linear model has two features a state."""
    return Size(states=12) if method in (LINEAR, ONE_HOT) else Size()


def _hard(method: str, size: Size, gap: float) -> World:
    if method == ONE_HOT:
        return worlds.one_hot(worlds.hard(size, gap))
    return (worlds.hard_linear if method == LINEAR else worlds.hard)(size, gap)


@cache
def _widest_gap(method: str, size: Size) -> float:
    fooled, noticed = _LEAST_GAP, _GREATEST_GAP
    for step in range(_BISECTIONS):
        gap = math.sqrt(fooled * noticed)
        world = _hard(method, size, gap)
        counts = world.counts(size.samples, _PILOT_SEED + step)
        if world.mdp.start @ learn(method, world, counts, size.delta)[0] >= _FOOLED_SHARE:
            fooled = gap
        else:
            noticed = gap
    return fooled


@cache
def hardest(method: str, size: Size) -> World:
    """The hard model with about the widest gap at which `method` still takes the worse action.

    The gap is searched for on logs of its own, not computed from a bound, so that the exponents of
    the loss are measured and not built in.
    """
    return _hard(method, size, _widest_gap(method, size))


@cache
def shrinking(method: str, samples: int) -> World:
    """The hardest model of the base size, with its gap scaled by 1 / sqrt(N) to `samples`."""
    base = base_size(method)
    gap = _widest_gap(method, base) * math.sqrt(base.samples / samples)
    return _hard(method, base, min(gap, _GREATEST_GAP))


def families(method: str, samples: int) -> dict[str, World]:
    if method == ONE_HOT:
        return {"hard": shrinking(method, samples)}
    tabular = {"FrozenLake": worlds.frozenlake(), "random": worlds.random()}
    shared = {"linear": worlds.linear(), "hard": shrinking(method, samples)}
    return shared if method == LINEAR else tabular | shared


@cache
def setting_for(bound: str, world: World, delta: float = DELTA) -> Setting:
    """The coefficients that `bound` names, with 1 for a constant that its source leaves open."""
    mdp, best, pairs = world.mdp, world.best, world.pairs
    known: dict[str, Any] = {"states": mdp.n_states, "actions": mdp.n_actions, "constant": 1}
    if bound.startswith(("theorem-2", "theorem-7", "corollary-1")) and world.features is not None:
        known |= _linear_coefficients(world, world.features, bound.startswith("corollary-1"))
    elif world.sigma is not None:
        known["concentrability"] = quantities.robust_concentrability(
            mdp, best, pairs, drqi.KL(world.sigma)
        )
        known |= {
            "sigma": world.sigma,
            "least_probability": quantities.least_probability(mdp, best),
        }
    else:
        clipped = bound in ("vi-lcb-bernstein", "minimax-clipped")
        known["concentrability"] = quantities.concentrability(mdp, best, pairs, clipped=clipped)
    return Setting(gamma=mdp.gamma, delta=delta, **known)


def _linear_coefficients(world: World, features: Floats, rank_of_data: bool) -> dict[str, Any]:
    given = (world.mdp, world.best, world.pairs, features)
    target = quantities.root_moment(quantities.occupancy(world.mdp, world.best), features)
    ranked = quantities.root_moment(world.pairs, features) if rank_of_data else target
    return {
        "dimension": features.shape[-1],
        "rank": int(np.linalg.matrix_rank(ranked)),
        "coordinates": int(target.any(axis=0).sum()),
        "coverage": quantities.sufficient_coverage(*given, by_coordinate=True),
        "concentrability": quantities.relative_condition_number(*given, by_coordinate=True),
    }


def seeds(quick: bool) -> int:
    """Four violations in four runs are the fewest that reject a level of 0.1."""
    return 4 if quick else 50


def family_runs(quick: bool, method: str) -> dict[str, list[Runs]]:
    powers, repeats = range(3, 13, 3 if quick else 1), seeds(quick)
    if method == "likelihood":  # Its fits take twenty times as long as the others.
        powers, repeats = (range(6, 10, 3), repeats) if quick else (powers, repeats // 10)
    measured = defaultdict(list)
    for samples in (10**power for power in powers):
        for family, world in families(method, samples).items():
            measured[family].append(runs(method, world, samples, repeats))
    return measured


def against_loss(
    name: str,
    formula: Formula,
    measured: Mapping[str, Iterable[Runs]],
    iterations: int | None = None,
) -> Judgement:
    """A bound of H or more cannot be violated, so such runs count for nothing."""
    rows, informative, crossings = [], [], []
    curves: dict[str, tuple[list[float], list[float]]] = {}
    limits: dict[str, list[float]] = {}
    for family, cells in measured.items():
        curves[family], limits[family] = ([], []), []
        for cell in cells:
            world, setting = cell.world, setting_for(name, cell.world)
            bound = bounds.evaluate(formula, setting, cell.samples, iterations)
            worst = float(cell.losses.max()) if cell.losses.max() > _NO_LOSS else 0.0
            violations, count = int((cell.losses > bound).sum()), len(cell.losses)
            outcome: tuple[Any, Any] = ("vacuous", None)
            if bound < world.horizon:
                inputs = {"model": family, "N": cell.samples, "bound": bound, "loss": worst}
                informative.append((violations, count, inputs))
                outcome = (f"{violations} of {count}", judging.rate_interval(violations, count))
            ratio = bound / worst if worst else math.inf
            rows.append((family, cell.samples, bound, worst, ratio, *outcome))
            curves[family][0].append(cell.samples)
            curves[family][1].append(worst / world.horizon)
            limits[family].append(bound / world.horizon)
        targets = (world.horizon, world.optimum)
        needed = [float(bounds.invert(formula, setting, target, iterations)) for target in targets]
        crossings.append((family, *targets, *needed))
    header = ("model", "N", "bound", "worst loss", "bound / loss", "violations", "rate, 99.9%")
    tables = [
        ResultTable("The bound against the loss", header, rows),
        ResultTable(
            "The N that it needs", ("model", "H", "V*", "to reach H", "to reach V*"), crossings
        ),
    ]
    title = "Worst loss (solid, absent where 0) and bound (dashed)"
    plot = Plot(title, "N", "share of H", curves, ("vacuous above", 1), limits)
    found = judging.violation_rate(informative, formula.failures * DELTA)
    return replace(found, tables=tables, plots=[plot] if len(rows) > 1 else [])


def axes(quick: bool, base: Size, linear: bool = False) -> dict[str, list[Size]]:
    """`base` grown along each of its parameters, by a factor of 4 (N shrinks by 100)."""
    steps = (1, 4) if quick else (1, 2, 4)
    lines = {
        "N": [replace(base, samples=base.samples // 10 ** (step // 2)) for step in steps[::-1]],
        "d" if linear else "S": [replace(base, states=base.states * step) for step in steps],
        "1/coverage" if linear else "C*": [replace(base, shift=base.shift * s) for s in steps],
        "H": [replace(base, horizon=base.horizon * step) for step in steps],
    }
    if base.sigma is not None:
        lines["1/sigma"] = [replace(base, sigma=base.sigma / step) for step in steps]
    return lines


def exponents(
    formula: Formula,
    lines: Mapping[str, Iterable[tuple[Size, Setting, float]]],
    lower: bool = False,
) -> Judgement:
    """Judge a rate by the factor that it needs to stay above each loss, or below it if `lower`."""
    needed, rows = {}, []
    for axis, line in lines.items():
        points = [
            (_READINGS[axis](setting, size), loss, bounds.evaluate(formula, setting, size.samples))
            for size, setting, loss in line
        ]
        needed[axis] = {x: rate / loss if lower else loss / rate for x, loss, rate in points}
        at, losses, rates = zip(*points, strict=True)
        rows.append((axis, at, losses, judging.exponent(at, losses), judging.exponent(at, rates)))
    found = judging.open_constant(needed)
    if lower and found.verdict == "order-only":
        share = 1 / max(max(line.values()) for line in needed.values())
        found = replace(found, summary=f"here any method loses {share:.2g} times the rate")
    header = ("along", "at", "loss", "fitted exponent", "the bound's")
    return replace(found, tables=[ResultTable("On the hard family", header, rows), *found.tables])


def hard_exponents(
    quick: bool, name: str, formula: Formula, method: str, lines: Mapping[str, Iterable[Size]]
) -> Judgement:
    def point(size: Size) -> tuple[Size, Setting, float]:
        world = hardest(method, size)
        losses = runs(method, world, size.samples, 2 if quick else 10, size.delta).losses
        return size, setting_for(name, world, size.delta), max(float(losses.max()), _NO_LOSS)

    return exponents(
        formula, {axis: [point(size) for size in line] for axis, line in lines.items()}
    )
