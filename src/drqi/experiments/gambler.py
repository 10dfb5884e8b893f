"""The slides' experiment, from Shi and Chi: DRVI and DRVI-LCB on the gambler's problem.

Every state, stake and step has its own draws. The loss is in the robust value, and a winning rate
is the exact probability of reaching the goal within the horizon.
"""

from functools import partial
from typing import Any

import numpy as np

from drqi import fast
from drqi.core.arrays import Floats, Ints
from drqi.core.balls import KL
from drqi.core.log import Log
from drqi.core.mdp import MDP
from drqi.experiments.experiment import Case, Experiment, Measurement, Panel, Settings
from drqi.proofs_checks import learning_curve
from drqi.simulate.worlds import gambler

_NOTEBOOK = "drvi-lcb, notebook's penalty"
_NOMINAL = "optimal for the training coin"
_SIGMAS = [0.01, 0.2]


def cases(settings: Settings) -> list[Case]:
    return [*(("loss", n) for n in settings["sizes"]), ("winning", settings["winning_size"])]


def run(settings: Settings, kind: str, n: int, seed: int) -> list[Measurement]:
    game = gambler(settings["heads"], goal=settings["goal"])
    measure = _losses if kind == "loss" else _winning_rates
    return measure(settings, game, n, seed)


def _losses(settings: Settings, game: MDP, n: int, seed: int) -> list[Measurement]:
    sigma = settings["sigma"]
    methods = {
        "drvi": _fitted("drvi", sigma),
        "drvi-lcb": _fitted("drvi-lcb", sigma),
        _NOTEBOOK: partial(_as_in_the_notebook, game, sigma, settings["notebook_constant"]),
    }
    rows = _measured(settings, game, n, seed, methods=methods, sigma=sigma)
    return [Measurement("loss", row["method"], n, row["loss"]) for row in rows]


def _winning_rates(settings: Settings, game: MDP, n: int, seed: int) -> list[Measurement]:
    horizon, constant = settings["horizon"], settings["notebook_constant"]
    methods: dict[str, Any] = {_NOMINAL: lambda *_: fast.solve(game, horizon=horizon).policy}
    for sigma in settings["winning_sigmas"]:
        methods[f"drvi, sigma {sigma}"] = _fitted("drvi", sigma)
        methods[f"{_NOTEBOOK}, sigma {sigma}"] = partial(_as_in_the_notebook, game, sigma, constant)

    def winning_rate(heads: float, policy: Floats, _: object) -> float:
        other = gambler(heads, goal=settings["goal"])
        return fast.evaluate(other, policy, horizon=horizon).start_value

    rates = {str(heads): partial(winning_rate, heads) for heads in settings["test_heads"]}
    return [
        Measurement("winning", row["method"], heads, row[str(heads)])
        for row in _measured(settings, game, n, seed, methods=methods, measures=rates)
        for heads in settings["test_heads"]
    ]


def _measured(settings: Settings, game: MDP, n: int, seed: int, **options: Any) -> list[Any]:
    curve = learning_curve(
        game,
        None,
        [n * settings["horizon"] * game.allowed.sum()],
        seeds=[seed],
        mode="generative",
        horizon=settings["horizon"],
        known_rewards=False,
        certified=False,
        progress=False,
        **options,
    )
    return list(curve.table.to_pylist())


def _fitted(method: str, sigma: float) -> dict[str, Any]:
    return {"method": method, "sigma": sigma, "stationary": False}


def _as_in_the_notebook(game: MDP, sigma: float, constant: float, log: Log, *_: float) -> Ints:
    """DRVI-LCB with the authors' notebook's penalty, constant * lambda / sqrt(n P_min).

    Lambda is the row's dual optimiser, which takes the place of the paper's H / sigma.
    """
    assert log.steps is not None
    # By step and pair, the losses and then the wins: the order in which the game lists them.
    has_won = (log.next_indices > log.state_indices).astype(np.int64)
    counts = np.zeros((log.steps.max() + 1, *game.allowed.shape, 2))
    counts[log.steps, log.state_indices, log.action_indices, has_won] = log.counts
    counts = counts[:, game.allowed]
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
        "winning_sigmas": _SIGMAS,
        "test_heads": [0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75],
    },
    quick={"seeds": 2, "goal": 20, "horizon": 30, "sizes": [100, 1000, 5000]},
    cases=cases,
    run=run,
    panels={
        "loss": Panel(
            "Pessimism", "draws per state, stake and step", "robust loss", "log", "log", (0, 1)
        ),
        "winning": Panel(
            "Robustness", "probability of heads", "winning rate", "linear", limits=(0, 1)
        ),
    },
    labels={
        "drvi": "DRVI",
        "drvi-lcb": "DRVI-LCB",
        _NOTEBOOK: "DRVI-LCB, notebook's penalty",
        _NOMINAL: "Optimal for the training coin",
        **{f"drvi, sigma {sigma}": rf"DRVI, $\sigma$ = {sigma}" for sigma in _SIGMAS},
        **{
            f"{_NOTEBOOK}, sigma {sigma}": rf"DRVI-LCB, notebook's penalty, $\sigma$ = {sigma}"
            for sigma in _SIGMAS
        },
    },
)
