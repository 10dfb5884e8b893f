"""A bound against the loss on learning curves, and the hard models on which it is tight."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from typing import Any

from drqi.core.arrays import Floats
from drqi.core.progress import Progress
from drqi.proofs_checks import bounds, judging, worlds
from drqi.proofs_checks.claim import Judgement, Plot, ResultTable
from drqi.proofs_checks.formulas import Formula
from drqi.proofs_checks.learning_curves import learning_curve
from drqi.proofs_checks.setting import Setting
from drqi.proofs_checks.worlds import Size, World

DELTA = 0.05
LINEAR = "lm-drqi"
ONE_HOT = "lm-drqi, one-hot"

_LEAST_GAP, _GREATEST_GAP = 1e-6, 0.5
_BISECTIONS = 10
_FOOLED_SHARE = 0.9
_PILOT_SEED = 10**9
_CURVES, _PROGRESS = count(1), Progress()


@dataclass(frozen=True, eq=False)
class Runs:
    """For each seed, the policy's loss and the lower bound that `fit` gave for its value.

    wrong_shares: how often it starts with action 1, which is the worse one in a hard model.
    """

    world: World
    samples: int
    optimum: float
    losses: Floats
    lower_bounds: Floats
    wrong_shares: Floats


@cache
def runs(
    method: str,
    world: World,
    samples: int,
    seeds: range,
    delta: float = DELTA,
    iterations: int | None = None,
) -> Runs:
    curve = learning_curve(
        world.model,
        world.pairs,
        [samples],
        methods=LINEAR if method == ONE_HOT else method,
        seeds=seeds,
        delta=delta,
        iterations=iterations,
        sigma=world.sigma,
        measures={"wrong": lambda policy, _: float(world.model.start @ policy[:, 1])},
        progress=False,
    )
    _PROGRESS.report(f"measured {next(_CURVES):,} points of learning curves")
    columns = (curve.table[name].to_numpy() for name in ("loss", "lower_bound", "wrong"))
    return Runs(world, samples, curve.optimum, *columns)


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
        seed = range(_PILOT_SEED + step, _PILOT_SEED + step + 1)
        pilot = runs(method, _hard(method, size, gap), size.samples, seed, size.delta)
        if pilot.wrong_shares[0] >= _FOOLED_SHARE:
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
    if method not in (LINEAR, ONE_HOT):
        given = {"FrozenLake": worlds.frozenlake(), "random": worlds.random()}
        return given | {"linear": worlds.linear(), "hard": shrinking(method, samples)}
    # LM-DRQI's radius has a log N, so its gap cannot be scaled from another size.
    hard = {"hard": hardest(method, replace(base_size(method), samples=samples))}
    return hard if method == ONE_HOT else {"linear": worlds.linear(), **hard}


@cache
def setting_for(world: World, delta: float = DELTA) -> Setting:
    """With 1 for an open constant, and in the sources' own terms.

    They take rewards to span [0, 1], and the coverage to be that of the log.
    """
    found = Setting.of(world.model, world.pairs, delta, sigma=world.sigma, constant=1)
    return replace(found, reward_range=(0, 1), leverage=None)


def seeds(quick: bool) -> range:
    """Four violations in four runs are the fewest that reject a level of 0.1."""
    return range(4 if quick else 50)


def family_runs(quick: bool, method: str) -> dict[str, list[Runs]]:
    powers, repeats = [6, 12] if quick else list(range(3, 13)), seeds(quick)
    if method == "likelihood":  # Its fits take twenty times as long as the others.
        powers, repeats = ([9], repeats) if quick else (powers, repeats[:5])
    measured = defaultdict(list)
    for samples in (10**power for power in powers):
        for family, world in families(method, samples).items():
            measured[family].append(runs(method, world, samples, repeats))
    return measured


def against_loss(
    formula: Formula, measured: Mapping[str, Iterable[Runs]], iterations: int | None = None
) -> Judgement:
    """A bound of H or more cannot be violated, so such runs count for nothing.

    An open constant is taken to be 1, so its table shows no violations but the factor needed.
    """
    rows, informative, crossings = [], [], []
    curves: dict[str, tuple[list[float], list[float]]] = {}
    limits: dict[str, list[float]] = {}
    for family, cells in measured.items():
        curves[family], limits[family] = ([], []), []
        for cell in cells:
            world, setting = cell.world, setting_for(cell.world)
            bound = bounds.evaluate(formula, setting, cell.samples, iterations)
            worst, violations = float(cell.losses.max()), int((cell.losses > bound).sum())
            outcome = "none possible: the bound is above H"
            if bound < world.horizon:
                inputs = {"model": family, "N": cell.samples, "bound": bound, "loss": worst}
                informative.append((violations, len(cell.losses), inputs))
                outcome = f"{violations} of {len(cell.losses)} runs"
            rows.append((family, cell.samples, bound, worst, worst / bound, outcome))
            curves[family][0].append(cell.samples)
            curves[family][1].append(worst / world.horizon)
            limits[family].append(bound / world.horizon)
        targets = (world.horizon, cell.optimum)
        needed = [float(bounds.invert(formula, setting, target, iterations)) for target in targets]
        crossings.append((family, *targets, *needed))
    header: tuple[str, ...] = ("model", "N", "bound", "worst loss", "loss / bound", "violations")
    shown: list[tuple[Any, ...]] = list(rows)
    taken = ", with its open constant set to 1" if formula.is_open else ""
    if formula.is_open and iterations is None:
        header, shown = (*header[:4], "factor that it needs"), [row[:5] for row in rows]
    reaching = ("model", "H", "V*", "N to fall below H", "N to fall below V*")
    tables = [
        ResultTable(f"The bound against the loss{taken}", header, shown),
        ResultTable(f"Where the bound begins to say something{taken}", reaching, crossings),
    ]
    title = f"Worst measured loss and the bound{taken}"
    labels = ("Number of transitions N", "Suboptimality / H")
    plot = Plot(title, *labels, curves, ("Greatest possible loss", 1), limits)
    found = judging.violation_rate(informative, formula.failures * DELTA)
    if len(rows) == 1:
        return replace(found, tables=tables[:1])
    return replace(found, tables=tables, plots=[plot])
