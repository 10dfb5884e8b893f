"""The slides' experiment, from Shi and Chi: DRVI and DRVI-LCB on the gambler's problem.

Every state, stake and step has its own draws. The loss is in the robust value, and a winning rate
is the exact probability of reaching the goal within the horizon.
"""

from functools import cache

import numpy as np

from drqi import fast
from drqi.core.arrays import Floats, Ints, entry_rows
from drqi.core.balls import KL
from drqi.core.log import Log
from drqi.core.mdp import MDP
from drqi.experiments.sweep import Case, Experiment, Measurement, Panel, Settings
from drqi.learn.fit import fit
from drqi.simulate.worlds import gambler

_NOTEBOOK = "drvi-lcb, notebook's penalty"


def cases(settings: Settings) -> list[Case]:
    return [*(("loss", n) for n in settings["sizes"]), ("winning", settings["winning_size"])]


def run(settings: Settings, kind: str, n: int, seed: int) -> list[Measurement]:
    game = gambler(settings["heads"], goal=settings["goal"])
    # Each pair lists its losing outcome first, and then its winning one.
    shape = (settings["horizon"], int(game.allowed.sum()))
    wins = np.random.default_rng(seed).binomial(n, settings["heads"], shape)
    counts = np.stack((n - wins, wins), axis=-1)
    measure = _losses if kind == "loss" else _winning_rates
    return measure(settings, game, counts, n)


def _losses(settings: Settings, game: MDP, counts: Ints, n: int) -> list[Measurement]:
    sigma, horizon, log = settings["sigma"], settings["horizon"], _log(game, counts)
    policies = {
        "drvi": _fitted(settings, game, log, "drvi", sigma),
        "drvi-lcb": _fitted(settings, game, log, "drvi-lcb", sigma),
        _NOTEBOOK: _as_in_the_notebook(game, counts, sigma, settings["notebook_constant"]),
    }
    best = _robust_optimum(settings["heads"], settings["goal"], sigma, horizon)
    values = {
        method: fast.evaluate(game, policy, KL(sigma), horizon=horizon).start_value
        for method, policy in policies.items()
    }
    return [Measurement("loss", method, n, best - value) for method, value in values.items()]


def _winning_rates(settings: Settings, game: MDP, counts: Ints, n: int) -> list[Measurement]:
    horizon, constant = settings["horizon"], settings["notebook_constant"]
    policies = {"optimal for the training coin": fast.solve(game, horizon=horizon).policy}
    log = _log(game, counts)
    for sigma in settings["winning_sigmas"]:
        policies[f"drvi, sigma {sigma}"] = _fitted(settings, game, log, "drvi", sigma)
        policies[f"{_NOTEBOOK}, sigma {sigma}"] = _as_in_the_notebook(game, counts, sigma, constant)
    games = {heads: gambler(heads, goal=settings["goal"]) for heads in settings["test_heads"]}
    return [
        Measurement(
            "winning", method, heads, fast.evaluate(other, policy, horizon=horizon).start_value
        )
        for method, policy in policies.items()
        for heads, other in games.items()
    ]


@cache
def _robust_optimum(heads: float, goal: int, sigma: float, horizon: int) -> float:
    return fast.solve(gambler(heads, goal=goal), KL(sigma), horizon=horizon).start_value


def _log(game: MDP, counts: Ints) -> Log:
    table, steps = game.outcomes, len(counts)
    states, actions = np.divmod(np.tile(entry_rows(table.indptr), steps), game.n_actions)
    reached = np.tile(table.columns, steps)
    return Log(
        states,
        actions,
        reached == game.n_states - 1,
        reached,
        terminated=reached % (game.n_states - 1) == 0,
        steps=np.repeat(np.arange(steps), len(table.columns)),
        counts=counts.ravel(),
        state_space=game.n_states,
        action_space=game.n_actions,
    )


def _fitted(settings: Settings, game: MDP, log: Log, method: str, sigma: float) -> Ints:
    result = fit(
        log,
        method=method,
        sigma=sigma,
        gamma=1,
        horizon=settings["horizon"],
        stationary=False,
        reward_range=(0, 1),
        allowed=game.allowed,
    )
    return np.array([[-1 if a is None else a for a in step] for step in np.asarray(result.policy)])


def _as_in_the_notebook(game: MDP, counts: Ints, sigma: float, constant: float) -> Ints:
    """DRVI-LCB with the authors' notebook's penalty, constant * lambda / sqrt(n P_min).

    Lambda is the row's dual optimiser, which takes the place of the paper's H / sigma.
    """
    outcomes = game.outcomes.columns.reshape(-1, 2)
    values: Floats = np.append(np.zeros(game.n_states - 1), 1.0)
    acts = game.allowed.any(axis=1)
    policy = np.empty((len(counts), game.n_states), dtype=np.int64)
    for step in reversed(range(len(counts))):
        rows = np.zeros((len(outcomes), game.n_states))
        np.put_along_axis(rows, outcomes, counts[step] / counts[step].sum(axis=1)[:, None], axis=1)
        worst = fast.worst_case(rows, values, KL(sigma))
        rarest = np.where(counts[step] > 0, counts[step], np.inf).min(axis=1)
        # Equal outcomes leave nothing to estimate, and any lambda solves their dual.
        multiplier = np.where(np.ptp(values[outcomes], axis=1) > 0, worst.dual, 0)
        q = np.full(game.allowed.shape, -np.inf)
        q[game.allowed] = np.maximum(worst.value - constant * multiplier / np.sqrt(rarest), 0)
        policy[step] = np.where(acts, q.argmax(axis=1), -1)
        values = np.where(acts, q.max(axis=1), values)
    return policy


EXPERIMENT = Experiment(
    "gambler",
    "The gambler's problem",
    settings={
        "seeds": 10,
        "goal": 50,
        "horizon": 100,
        "heads": 0.6,
        "sigma": 0.1,
        "sizes": [100, 300, 1000, 3000, 5000],
        "notebook_constant": 0.5,
        "winning_size": 1000,
        "winning_sigmas": [0.01, 0.2],
        "test_heads": [0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75],
    },
    quick={"seeds": 2, "goal": 20, "horizon": 30, "sizes": [100, 1000, 5000]},
    cases=cases,
    run=run,
    panels={
        "loss": Panel("Pessimism", "draws per state, stake and step", "robust loss", "log", "log"),
        "winning": Panel("Robustness", "probability of heads", "winning rate", "linear"),
    },
)
