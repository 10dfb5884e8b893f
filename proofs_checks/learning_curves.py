"""`learning_curve`: the measured loss of any method on any model, beside the theorems' bounds."""

import sys
from collections.abc import Iterable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from drqi.core import arrays, limits, policy as policies
from drqi.core.arrays import Floats
from drqi.core.errors import InputError, choose
from drqi.io.results import header
from drqi.proofs_checks import learners, quantities
from drqi.proofs_checks.bounds import BOUNDS, loss_bound
from drqi.proofs_checks.curve import COLUMNS, Curve
from drqi.proofs_checks.fingerprint import fingerprint
from drqi.proofs_checks.formulas import FORMULAS
from drqi.proofs_checks.learners import Given, Learner
from drqi.proofs_checks.quantities import Model
from drqi.proofs_checks.setting import Setting, positive
from drqi.proofs_checks.study import MODES, Measure, Study
from drqi.proofs_checks.sweep import sweep
from drqi.proofs_checks.truth import Truth
from drqi.simulate import worlds

MAX_RUNS = 100_000


def learning_curve(
    model: Model,
    pairs: Any,
    sizes: ArrayLike,
    *,
    methods: Mapping[str, Given] | Iterable[Given] | str | Learner = "tv",
    bounds: Iterable[str] = (),
    seeds: int | Iterable[int] = 20,
    delta: float = 0.05,
    constant: float | None = None,
    iterations: int | None = None,
    mode: str = "independent",
    horizon: int | None = None,
    sigma: float | None = None,
    known_rewards: bool = True,
    rows: bool = False,
    certified: bool = True,
    measures: Mapping[str, Measure] | None = None,
    folder: str | PathLike[str] | None = None,
    workers: int = 1,
    scheduler: Any = None,
    progress: bool = True,
) -> Curve:
    """Measure the loss V* - V of each method's policy, on logs of each size.

    The defaults are the paper's setting: independent pairs, known rewards and a known start. A log
    is drawn as a table of counts, so its size costs nothing, and all methods get the same logs.

    Args:
        model: An MDP or a linear MDP.
        pairs: The (S, A) law of the logged pairs, or a behaviour policy; None for the uniform one.
            A policy's law is its discounted occupancy. With a horizon it plays whole episodes.
        sizes: The numbers of transitions. With a horizon, N buys N // horizon episodes.
        methods: `{label: method}`, or a list. A method is the name of one of `fit`, a dict of
            arguments of `fit`, or a function `learner(log, gamma, delta)` that returns a policy.
            The function gets the whole log, and single rows if it does not read `log.counts`.
        bounds: Names from `BOUNDS`.
        seeds: How many logs to draw of each size, or their seeds.
        delta: The chance that a bound may be wrong.
        constant: For a bound whose source leaves a constant open.
        iterations: Stop the built-in methods, and evaluate the bounds, after this many sweeps.
        mode: "independent", "trajectories" of the policy, or "generative" for equal draws of every
            pair. Trajectories without a horizon are walked row by row.
        horizon: Count only this many steps.
        sigma: Measure the loss of robust value, over the KL ball of this radius.
        known_rewards: False logs each outcome's own reward, and declares only their range.
        rows: Give every method single rows in order, in place of a table of counts.
        certified: False leaves out the lower bounds, which saves time with your own learners.
        measures: More columns, as `{name: function(policy, fit)}`. The policy is an array of
            probabilities, and the fit is None for a learner of your own.
        folder: Keep each finished run here, so that the same call carries on after an interruption.
        workers: The number of processes.
        scheduler: A Dask client, or its scheduler's address, to run on instead.
        progress: Report on standard error every few seconds.

    Examples:
        >>> import drqi
        >>> bandit = drqi.MDP([[[1], [1]]], [[30, 10]], gamma=0.5)
        >>> curve = learning_curve(bandit, [[0.25, 0.75]], [10**6], bounds=["theorem-3-repaired"])
        >>> curve.table["loss"][0].as_py(), curve.bounds["theorem-3-repaired"].round(2).tolist()
        (0.0, [0.67])
    """
    model = quantities.checked(model)
    horizon = None if horizon is None else arrays.whole_number(horizon, "horizon")
    sigma = None if sigma is None else positive(sigma, "sigma")
    choose(mode, "mode", MODES)
    if mode == "independent" and horizon is not None and quantities.is_behaviour(model, pairs):
        mode = "trajectories"
    if not 0 < delta < 1:
        raise InputError(f"delta must lie strictly between 0 and 1, not {delta}")
    if taken := set(measures or ()) & set(COLUMNS):
        raise InputError(f"the table already has a column {taken.pop()!r}")
    truth = Truth(worlds.with_mean_rewards(model) if known_rewards else model, horizon, sigma)
    study = Study(
        truth,
        _shares(truth, pairs, mode),
        mode,
        learners.by_label(methods),
        delta,
        iterations,
        known_rewards,
        rows,
        certified,
        dict(measures or {}),
    )
    listed = _sizes(study, sizes)
    runs = _runs(listed, seeds)
    names = [bounds] if isinstance(bounds, str) else list(bounds)
    setting = _setting(study, names, constant) if names else None
    limits = {
        name: loss_bound(name, setting, np.array(listed), iterations=iterations)
        for name in names
        if setting is not None
    }
    kept = None if folder is None else Path(folder) / _identity(study)
    optimum = truth.optimum  # Once, and not on every worker.
    report = partial(print, file=sys.stderr) if progress else lambda _: None
    made = sweep("curve", study, runs, report, kept, workers, scheduler)
    table = _table(study, {runs[name]: points for name, points in made.items()})
    return Curve(table, listed, limits, setting, optimum, truth.greatest_loss)


def _shares(truth: Truth, pairs: Any, mode: str) -> Floats:
    model = truth.model
    if mode == "generative":
        if pairs is not None:
            raise InputError("a generative model draws every pair equally, so pairs must be None")
        return np.asarray(model.allowed / model.allowed.sum())
    if mode == "independent":
        return quantities.logged_law(model, pairs)
    if not quantities.is_behaviour(model, pairs):
        raise InputError("trajectories need a policy, whose probabilities sum to 1 in each state")
    policy = worlds.uniform_behaviour(model) if pairs is None else pairs
    weights = policies.probabilities(policy, model.state_space, model.action_space, truth.horizon)
    for step in weights.reshape(-1, *model.allowed.shape):
        policies.check_allowed(step, model.allowed, model.name_row)
    return np.asarray(weights * model.allowed)


def _sizes(study: Study, given: ArrayLike) -> tuple[int, ...]:
    sizes = np.atleast_1d(arrays.floats(given, "sizes"))
    if sizes.ndim != 1 or not sizes.size:
        raise InputError("sizes must be a list of numbers of transitions")
    is_walked = study.mode == "trajectories" and study.truth.horizon is None
    most = limits.MAX_SAMPLE_ROWS if study.rows or is_walked else limits.MAX_TRANSITIONS
    # np.logspace and the like give fractions.
    whole = tuple(round(size) for size in sizes.tolist())
    for size in whole:
        if not study.least_size <= size <= most:
            raise InputError(
                f"each size must lie between {study.least_size:,} and {most:,} for these logs, "
                f"not {size:,}"
            )
    if len(set(whole)) < len(whole):
        raise InputError("sizes lists a number twice")
    return whole


def _runs(sizes: tuple[int, ...], seeds: int | Iterable[int]) -> dict[str, tuple[int, int]]:
    """A seed at a time, so that what is finished of an interrupted sweep is whole curves."""
    if isinstance(seeds, Iterable):
        chosen: Any = [arrays.whole_number(seed, "a seed", 0) for seed in seeds]
    else:
        chosen = range(arrays.whole_number(seeds, "seeds"))
    if not 0 < len(chosen) * len(sizes) <= MAX_RUNS:
        raise InputError(f"sizes times seeds must lie between 1 and {MAX_RUNS:,}")
    return {f"{size}-{seed}": (size, seed) for seed in chosen for size in sizes}


def _setting(study: Study, names: list[str], constant: float | None) -> Setting:
    """Refuse a bound whose hypotheses the curve does not meet."""
    truth = study.truth
    for name in names:
        choose(name, "a bound", BOUNDS)
        is_robust = FORMULAS[name].is_robust
        unmet = {
            "an infinite horizon": truth.horizon is not None,
            "pairs that are drawn independently": study.mode != "independent",
            "known rewards": not study.known_rewards,
            "the nominal loss, so leave out sigma": truth.sigma is not None and not is_robust,
            "the robust loss, so give sigma": truth.sigma is None and is_robust,
        }
        for hypothesis, is_unmet in unmet.items():
            if is_unmet:
                raise InputError(f"the bound {name} is stated for {hypothesis}")
    return Setting.of(truth.model, study.shares, study.delta, sigma=truth.sigma, constant=constant)


def _identity(study: Study) -> str:
    """Sizes, seeds and bounds are not part of it, so they can be added to a finished curve."""
    truth = study.truth
    parts = {**vars(study), "truth": (truth.model, truth.horizon, truth.sigma)}
    return fingerprint((header("run")["drqi_version"], parts))[:16]


def _table(study: Study, made: Mapping[tuple[int, int], list[list[Any]]]) -> pa.Table:
    names = [*COLUMNS, *study.measures]
    rows = [
        dict(zip(names, (points[at][0], size, seed, *points[at][1:]), strict=True))
        for at in range(len(study.methods))
        for (size, seed), points in sorted(made.items())
    ]
    kinds = {"method": pa.string(), "size": pa.int64(), "seed": pa.int64()}
    return pa.Table.from_pylist(rows, pa.schema([(n, kinds.get(n, pa.float64())) for n in names]))
