"""VI-LCB: value iteration that subtracts a Hoeffding penalty.

From Rashidinejad, Zhu, Ma, Jiao and Russell, "Bridging Offline Reinforcement Learning and Imitation
Learning: A Tale of Pessimism". As published, every sweep has a fold of the log to itself.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from drqi.confidence import penalties
from drqi.confidence.budget import Budget
from drqi.core.arrays import Floats, Ints
from drqi.core.errors import InputError
from drqi.core.tally import Tally
from drqi.learn import pessimism, plug_in
from drqi.learn.iteration import Plan
from drqi.learn.start import Start
from drqi.learn.task import Learned, Task

_TOO_MANY_STATES = "Without independent folds the penalty is too small for this many states"


def learn(task: Task, budget: Budget) -> Learned:
    split = task.options.get("split", task.horizon is None)
    if split and task.horizon is not None:
        raise InputError("vi-lcb splits the log only for an infinite horizon, so leave out split")
    rows, pairs = len(task.source), task.allowed.size
    published = penalties.hoeffding_sweeps(rows, pessimism.steps(task))
    sweeps = task.horizon or task.iterations or published
    constant = task.options.get("penalty_constant", penalties.HOEFFDING_CONSTANT)
    level = penalties.hoeffding_level(constant, sweeps, pairs, task.delta)
    actions, values, q = (
        (*_on_folds(task, level, sweeps), None) if split else _on_whole_log(task, level)
    )
    # Independent folds meet a V that knows nothing of them. Otherwise every V must be covered.
    fresh = split and task.independent
    tuned = constant != penalties.HOEFFDING_CONSTANT
    is_covered = tuned or fresh or _covers_every_value(task, level, sweeps)
    if reasons := pessimism.obstacles({pessimism.TUNED: tuned, _TOO_MANY_STATES: not is_covered}):
        return Learned(actions, values, q, None, reasons)
    budget.share("penalties", 0.5).spend()
    start = Start(task)
    bound = start.for_any_values(values, budget.share("start", 0.5).spend_on())
    return Learned(actions, values, q, bound, (start.assumption,))


def _covers_every_value(task: Task, level: float, sweeps: int) -> bool:
    rows = len(task.source)
    if task.declared:
        pairs, states = task.allowed.size, task.n_states
        return level >= penalties.uniform_level(states, sweeps, pairs, rows, task.delta)
    return level >= penalties.unlisted_level(
        task.n_states, sweeps, task.n_row_events(1), rows, task.delta
    )


def folds(tally: Tally, count: int, least: float, rng: np.random.Generator) -> Iterator[Tally]:
    """The rows dealt at random into `count` folds, less the pairs with at most `least` in theirs.

    Empty folds are left out. Halving the counts again and again never lists the single rows.
    """
    _, pair = np.unique(tally.pairs, return_inverse=True)
    tally = tally.select((tally.counts > 0) & (np.bincount(pair, tally.counts)[pair] > least))
    if not len(tally.counts):
        return
    if count == 1:
        yield tally
        return
    half = count // 2
    first, second = _deal(tally, half / count, rng)
    yield from folds(first, half, least, rng)
    yield from folds(second, count - half, least, rng)


def _deal(tally: Tally, share: float, rng: np.random.Generator) -> tuple[Tally, Tally]:
    taken = rng.binomial(tally.counts, share)
    return replace(tally, counts=taken), replace(tally, counts=tally.counts - taken)


def _on_folds(task: Task, level: float, sweeps: int) -> tuple[Ints, Floats]:
    rng = task.generator()
    tally = plug_in.with_rewards(task, task.tally)
    first, rest = _deal(tally.select(task.allowed.flat[tally.pairs]), 1 / (sweeps + 1), rng)
    learned: tuple[Ints, Floats] = pessimism.kernels(task).fold_iteration(
        # Up to L draws the penalty is the whole range of the values, so nothing can rise.
        folds(rest, sweeps, level, rng),
        partial(penalties.hoeffding, level=level, spread=plug_in.spread(task)),
        task.gamma,
        task.greedy(np.zeros(task.allowed.shape), first),
        plug_in.floor_values(task),
    )
    return learned


def _on_whole_log(task: Task, level: float) -> Plan:
    stages, spread = task.stages(task.tally), plug_in.spread(task)
    draws = [stage.visits.ravel().astype(np.float64) for stage in stages]
    subtracted = [penalties.hoeffding(n, level, spread) for n in draws]
    return plug_in.plan(task, plug_in.problems(task, stages, subtracted))
