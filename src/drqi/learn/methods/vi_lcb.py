"""VI-LCB: value iteration that subtracts a Hoeffding or a Bernstein penalty."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from drqi.confidence import penalties
from drqi.confidence.budget import Budget
from drqi.core.arrays import Floats, Ints
from drqi.core.counts import Counts
from drqi.core.errors import InputError
from drqi.core.lazy import Lazy
from drqi.core.problem import Problem
from drqi.fast import lcb
from drqi.learn.bounds.planning import Plan
from drqi.learn.bounds.start import Start
from drqi.learn.dataset import Dataset
from drqi.learn.methods import baselines, plug_in, subsampling
from drqi.learn.methods.method import Learned, Method

_TOO_MANY_STATES = "Without independent folds the penalty is too small for this many states"
_SUBSAMPLE = "With split=True (--split), a subsample of at most half of the rows can give a bound."
_DEFAULT_TOL = 1e-8


@dataclass(frozen=True, eq=False)
class ViLcb(Method):
    """From Rashidinejad, Zhu, Ma, Jiao and Russell, "Bridging Offline Reinforcement Learning and
    Imitation Learning: A Tale of Pessimism". As published, every sweep has a fold to itself.
    """

    penalty_constant: float = penalties.HOEFFDING_CONSTANT
    split: bool | None = None

    def learn(self, data: Dataset, budget: Budget) -> Learned:
        split = data.horizon is None if self.split is None else self.split
        if split and data.horizon is not None:
            raise InputError(
                "vi-lcb splits the log only for an infinite horizon, so leave out split"
            )
        rows, pairs = len(data.source), data.n_declared_pairs
        published = penalties.hoeffding_sweeps(rows, plug_in.steps(data))
        sweeps = data.horizon or data.iterations or published
        level = penalties.hoeffding_level(self.penalty_constant, sweeps, pairs, data.delta)
        actions, values, q = (
            (*_on_folds(data, level, sweeps), None) if split else _on_whole_log(data, level)
        )
        # Independent folds meet a V that knows nothing of them. Otherwise every V must be covered.
        fresh = split and data.independent
        tuned = self.penalty_constant != penalties.HOEFFDING_CONSTANT
        is_covered = tuned or fresh or _covers_every_value(data, level, sweeps)
        if reasons := plug_in.obstacles({plug_in.TUNED: tuned, _TOO_MANY_STATES: not is_covered}):
            return Learned(actions, values, q, None, reasons)
        budget.share("penalties", 0.5).spend()
        start = Start(data)
        bound = start.for_any_values(values, budget.share("start", 0.5).spend_on())
        return Learned(actions, values, q, bound, (start.assumption,))


@dataclass(frozen=True, eq=False)
class ViLcbBernstein(Method):
    """Its penalty shrinks with the variance of the next state's value.

    Algorithms 1 to 3 of Li, Shi, Chen, Chi and Wei, "Settling the Sample Complexity of Model-Based
    Offline Reinforcement Learning".
    """

    penalty_constant: float | None = None
    split: bool = False

    def learn(self, data: Dataset, budget: Budget) -> Learned:
        formula, published = penalties.bernstein, penalties.BERNSTEIN_CONSTANT
        if data.horizon is not None:
            formula, published = penalties.episodic_bernstein, penalties.EPISODIC_BERNSTEIN_CONSTANT
        constant = published if self.penalty_constant is None else self.penalty_constant
        if self.split:
            stages, unmet, notes = subsampling.subsample(data)
        else:
            stages, unmet, notes = data.stages(data.counted), _unmet(data), ()
        if constant == 0:
            return baselines.unpenalised(data, stages)
        conditions = {
            plug_in.TUNED: constant != published,
            "The log has a single row": len(data.source) < 2,
        }
        reasons, start = plug_in.obstacles(conditions | unmet), Start(data)
        delta = budget.share(
            "penalties", 0.5 if data.estimates_start and not reasons else 1
        ).spend_on()
        rows, steps, spread = len(data.source), plug_in.steps(data), plug_in.spread(data)
        penalty = partial(
            formula, constant=constant, rows=rows, steps=steps, spread=spread, delta=delta
        )
        by_step = Lazy(
            data.horizon or 1, lambda step: partial(penalty, n=_draws(stages[step % len(stages)]))
        )
        problems = plug_in.problems(data, stages, [np.zeros(data.allowed.size)] * len(stages))
        if data.horizon is None:
            q = _converged(data, problems[0], by_step[0])
        else:
            q = lcb.variance_backward(problems, by_step)
        learned = Learned(*plug_in.greedy(data, q), None, reasons)
        if reasons:
            helps = (
                data.horizon and data.source.ordered and not self.split and constant == published
            )
            return replace(learned, assumptions=(*reasons, _SUBSAMPLE)) if helps else learned
        level = budget.share("start", 0.5).spend_on() if data.estimates_start else 1.0
        lower_bound = start.for_any_values(learned.values, level)
        return replace(learned, lower_bound=lower_bound, assumptions=(*notes, start.assumption))


def _covers_every_value(data: Dataset, level: float, sweeps: int) -> bool:
    rows = len(data.source)
    if data.declared:
        pairs, states = data.n_declared_pairs, len(data.states.declared)
        return level >= penalties.uniform_level(states, sweeps, pairs, rows, data.delta)
    return level >= penalties.unlisted_level(
        data.n_states, sweeps, data.n_row_events(1), rows, data.delta
    )


def folds(counted: Counts, count: int, least: float, rng: np.random.Generator) -> Iterator[Counts]:
    """The rows dealt at random into `count` folds, less the pairs with at most `least` in theirs.

    Empty folds are left out. Halving the counts again and again never lists the single rows.
    """
    _, pair = np.unique(counted.pairs, return_inverse=True)
    counted = counted.select(
        (counted.counts > 0) & (np.bincount(pair, counted.counts)[pair] > least)
    )
    if not len(counted.counts):
        return
    if count == 1:
        yield counted
        return
    half = count // 2
    first, second = _deal(counted, half / count, rng)
    yield from folds(first, half, least, rng)
    yield from folds(second, count - half, least, rng)


def _deal(counted: Counts, share: float, rng: np.random.Generator) -> tuple[Counts, Counts]:
    taken = rng.binomial(counted.counts, share)
    return replace(counted, counts=taken), replace(counted, counts=counted.counts - taken)


def _on_folds(data: Dataset, level: float, sweeps: int) -> tuple[Ints, Floats]:
    rng = data.generator()
    counted = plug_in.with_rewards(data, data.counted)
    first, rest = _deal(counted.select(data.allowed.flat[counted.pairs]), 1 / (sweeps + 1), rng)
    return lcb.fold_iteration(
        # Up to L draws the penalty is the whole range of the values, so nothing can rise.
        folds(rest, sweeps, level, rng),
        partial(penalties.hoeffding, level=level, spread=plug_in.spread(data)),
        data.gamma,
        data.greedy(np.zeros(data.allowed.shape), first),
        plug_in.floor_values(data),
    )


def _on_whole_log(data: Dataset, level: float) -> Plan:
    stages, spread = data.stages(data.counted), plug_in.spread(data)
    subtracted = Lazy(
        len(stages), lambda at: penalties.hoeffding(_draws(stages[at]), level, spread)
    )
    return plug_in.plan(data, plug_in.problems(data, stages, subtracted))


def _draws(stage: Counts) -> Floats:
    return stage.visits.ravel().astype(np.float64)


def _unmet(data: Dataset) -> dict[str, bool]:
    """For each condition of the proof on the whole log, whether the dataset fails it."""
    shared = {"The pairs are not declared to be drawn independently": not data.independent}
    if data.horizon is not None:
        reused = data.stationary and data.horizon > 1
        return shared | {"Every step reuses the same rows (the model is stationary)": reused}
    return shared | {
        "The rewards are not declared": data.rewards is None,
        "The range of the rewards does not begin at 0": data.ranges.reward[0] != 0,
        "The penalty is scaled by a range of returns": data.ranges.returns is not None,
        "Gamma is below 1/2": data.gamma < 0.5,
        "The iteration may have stopped early": data.iterations is not None,
    }


def _converged(data: Dataset, problem: Problem, penalty: Callable[[Floats], Floats]) -> Floats:
    """Q within `tol` of the fixed point, and within the 1 / N that the proof asks for."""
    steps, spread = plug_in.steps(data), plug_in.spread(data) or 1.0
    error = min(data.tol or _DEFAULT_TOL, spread / (steps * len(data.source)))
    sweeps = data.iterations or math.ceil(steps * math.log(spread / error)) + 1
    until = 0 if data.iterations else error / steps
    start = plug_in.floor_values(data)
    return lcb.variance_iteration(problem, penalty, start, sweeps, until)
