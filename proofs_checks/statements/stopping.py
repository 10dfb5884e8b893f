"""A collector that watches the draws and stops as soon as a bound is wrong.

No collector does more harm, so its chance of success is the chance that the bound is ever wrong.
That is found exactly, by carrying forward the probability of each count that has not stopped it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

import drqi
from drqi.confidence import radii
from drqi.core.arrays import Bools, Floats
from drqi.proofs_checks import claim, judging
from drqi.proofs_checks.claim import Judgement, Plot, ResultTable
from drqi.proofs_checks.judging import Instance, inequality
from drqi.proofs_checks.multinomial import BOUNDARY, DIVERGENCES, compositions, estimate, gauge

_LEVEL = 0.1
_TRUTHS = {
    2: ((0.5, 0.5), (0.1, 0.9), (0.9, 0.1), (0.02, 0.98)),
    3: ((0.3, 0.3, 0.4), (0.05, 0.05, 0.9), (0.6, 0.3, 0.1)),
}


def ever_wrong(truth: Iterable[float], wrong: Iterable[Bools]) -> Floats:
    """The chance of having stopped by each n.

    The n-th of `wrong` is indexed by the counts of all outcomes but the last, after n draws.
    """
    *leading, last = truth
    alive, stopped = np.ones((1,) * len(leading)), []
    for is_wrong in wrong:
        before, alive = alive, np.zeros(is_wrong.shape)
        same = (slice(-1),) * len(leading)
        alive[same] = last * before
        for axis, chance in enumerate(leading):
            alive[(*same[:axis], slice(1, None), *same[axis + 1 :])] += chance * before
        stopped.append(alive[is_wrong].sum())
        alive[is_wrong] = 0
    return np.cumsum(stopped)


def _all_counts(draws: int, k: int) -> Floats:
    return np.concatenate([compositions(n, k) for n in range(1, draws + 1)])


def _by_draw(counts: Floats, is_wrong: Bools) -> Iterator[Bools]:
    totals = counts.sum(axis=1)
    cells, at = counts[is_wrong, :-1].astype(np.int64), totals[is_wrong]
    for n in range(1, int(totals[-1]) + 1):
        grid = np.zeros((n + 1,) * cells.shape[1], dtype=np.bool_)
        grid[tuple(cells[at == n].T)] = True
        yield grid


def _judge(runs: Mapping[tuple[Any, ...], Floats]) -> Judgement:
    """Each key is (what is bounded, the truth)."""
    cases = [
        Instance(float(curve[-1]), _LEVEL, {"bound": name, "P": truth, "draws": len(curve)})
        for (name, truth), curve in runs.items()
    ]
    rows = [(*case.inputs.values(), case.left) for case in cases]
    table = ResultTable(f"At level {_LEVEL}", ("bound", "truth", "draws", "ever wrong"), rows)
    curves: dict[str, Any] = {}
    for (name, _), curve in sorted(runs.items(), key=lambda run: run[1][-1]):
        curves[name] = (range(1, len(curve) + 1), curve.tolist())
    plot = Plot(
        "A collector that stops at the worst moment",
        "Draws n",
        "Chance of having been wrong",
        curves,
        ("the level", _LEVEL),
    )
    return replace(
        inequality(cases, "the chance of ever being wrong", "the level", table), plots=[plot]
    )


def _set_runs(quick: bool, balls: Iterable[str], fixed_n: bool) -> dict[tuple[Any, ...], Floats]:
    runs = {}
    for ball, (k, draws) in product(balls, ((2, 100), (3, 20)) if quick else ((2, 500), (3, 60))):
        counts = _all_counts(draws, k)
        reach = gauge(ball, counts, _LEVEL, _LEVEL, fixed_n)
        for truth in _TRUTHS[k]:
            missed = reach(np.array(truth)) > BOUNDARY
            runs[ball, truth] = ever_wrong(truth, _by_draw(counts, missed))
    return runs


def check_sets(quick: bool, *, balls: tuple[str, ...], fixed_n: bool = False) -> Judgement:
    return _judge(_set_runs(quick, balls, fixed_n))


def check_fixed_n(quick: bool) -> Judgement:
    radius = radii.wasserstein_radius(np.arange(1, 10_001), 2, _LEVEL)
    wrong = (np.abs(np.arange(n + 1) - n / 2) > n * at_n for n, at_n in enumerate(radius, 1))
    coin = {("wasserstein", (0.5, 0.5)): ever_wrong((0.5, 0.5), wrong)}
    return judging.counterexample(_judge(coin | _set_runs(quick, ["interval"], fixed_n=True)))


def check_likelihood(
    quick: bool, *, radius: Callable[[Any, float], Floats] = radii.likelihood_radius
) -> Judgement:
    runs: dict[tuple[Any, ...], Floats] = {}
    counts, ln_inverse = _all_counts(40 if quick else 120, 3), -np.log(_LEVEL)
    ball = drqi.Likelihood(radius(counts.sum(axis=1), ln_inverse))
    for targets in ((0.0, 0.3, 1.0), (0.2, 0.9, 1.0)):
        # Nature also gets the least possible target, 0, whether or not it can be drawn.
        centres = np.pad(estimate(counts), ((0, 0), (0, 1)))
        bounds = drqi.worst_case(centres, [*targets, 0], ball).value
        for truth in _TRUTHS[3]:
            too_high = bounds > np.dot(truth, targets) * BOUNDARY
            runs[f"targets {targets}", truth] = ever_wrong(truth, _by_draw(counts, too_high))

    def too_many_ones(n: int, truth: tuple[float, ...]) -> Bools:
        ones = np.arange(n + 1) / n
        apart = DIVERGENCES["likelihood"](np.array(truth), np.stack((ones, 1 - ones), axis=1))
        return (ones > truth[0]) & (apart > radius(n, ln_inverse))

    for truth in _TRUTHS[2]:
        wrong = (too_many_ones(n, truth) for n in range(1, 1001 if quick else 10_001))
        runs["targets (1, 0)", truth] = ever_wrong(truth, wrong)
    return _judge(runs)


_COLLECTOR = "Independent draws, and a collector that may stop on seeing any of them."

CLAIMS = [
    claim.enumerated(
        "stopping-fixed-n",
        "A radius made for a fixed n can miss more often than its level e when n depends on the "
        "draws, as the visits to a pair do in a trajectory.",
        f"{_COLLECTOR} The paper is not affected: it draws the pairs independently.",
        check_fixed_n,
    ),
    *(
        claim.enumerated(
            f"stopping-{name}",
            f"With e/(n(n + 1)) in place of e, the chance that {subject} ever misses the true row "
            "is at most e.",
            _COLLECTOR,
            partial(check_sets, balls=balls),
        )
        for name, subject, balls in (
            ("balls", "one of the paper's four balls", ("tv", "wasserstein", "kl", "chi2")),
            ("interval", "the Clopper-Pearson box", ("interval",)),
        )
    ),
    claim.enumerated(
        "stopping-likelihood",
        "The chance that the worst case over the likelihood ball ever exceeds the true mean is at "
        "most e, with the radius (log(1/e) + log 2 + log(n + 1)/2) / n.",
        f"{_COLLECTOR} The targets are fixed beforehand, and nature may use the least possible.",
        check_likelihood,
    ),
]
