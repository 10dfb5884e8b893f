"""Figures 1 and 2 of Panaganti et al.: the loss on FrozenLake, with partial and full coverage.

Each log is learned from twice: as the paper's text describes, and as its authors' notebook does.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from drqi import fast
from drqi.core.arrays import Floats, Ints
from drqi.core.log import Log
from drqi.core.mdp import MDP
from drqi.experiments import frozenlake_notebook
from drqi.experiments.experiment import Case, Experiment, Panel, Point, Settings
from drqi.learn.fit import fit
from drqi.simulate import worlds
from drqi.simulate.sampling import sample

_METHODS = ("tv", "wasserstein", "kl", "chi2", "evi", "vi-lcb", "vi-lcb-bernstein", "clone")


def cases(settings: Settings) -> list[Case]:
    return [(coverage, n) for coverage in ("partial", "full") for n in settings["sizes"]]


def run(settings: Settings, coverage: str, n: int, seed: int) -> list[Point]:
    lake, behaviour, optimum = _world(settings["gamma"])
    if coverage == "partial":
        log = sample(lake, n, policy=behaviour, seed=seed)
    else:
        log = sample(lake, n - n % lake.allowed.size, mode="generative", seed=seed)
    counts = np.zeros((lake.n_states, lake.n_actions, lake.n_states))
    np.add.at(counts, (log.state_indices, log.action_indices, log.next_indices), 1)
    conventions = {
        "text": _as_in_the_text(settings, lake, counts, seed),
        "notebook": frozenlake_notebook.policies(settings["notebook"], lake.gamma, counts),
    }
    return [
        Point(f"{name}-{coverage}", method, n, optimum - fast.evaluate(lake, policy).start_value)
        for name, policies in conventions.items()
        for method, policy in policies
    ]


@cache
def _world(gamma: float) -> tuple[MDP, Floats, float]:
    lake = worlds.frozenlake(gamma)
    best = fast.solve(lake)
    return lake, worlds.paper_behaviour(lake, best.policy), best.start_value


def _as_in_the_text(
    settings: Settings, lake: MDP, counts: Floats, seed: int
) -> Iterator[tuple[str, Ints]]:
    """Known rewards, published radii and constants, and holes and a goal that are worth 0.

    Those states have no action, in place of an ending, so that each row has 16 outcomes.
    """
    states, actions, reached = counts.nonzero()
    log = Log(states, actions, np.zeros(len(states)), reached, counts=counts[counts > 0])
    staying = lake.transitions[np.arange(lake.n_states) * lake.n_actions].diagonal() == 1
    for method in _METHODS:
        result = fit(
            log,
            method=method,
            gamma=lake.gamma,
            delta=settings["delta"],
            reward_range=(0, 1),
            rewards=lake.rewards,
            allowed=lake.allowed & ~staying[:, None],
            start=lake.start,
            sampling="independent",  # Not true of trajectories, but it gives the printed radius.
            ties=settings["ties"],
            seed=seed,
        )
        yield method, np.array([action or 0 for action in np.asarray(result.policy)])


EXPERIMENT = Experiment(
    "frozenlake",
    "FrozenLake",
    settings={
        "seeds": 20,
        "sizes": [128, 320, 1024, 2048, 4096, 10_240, 32_000, 102_400, 320_000, 1_024_000],
        "gamma": 0.99,
        "delta": 0.05,
        # The behaviour policy favours the optimal action, so the default rule would clone it.
        "ties": "lowest",
        "notebook": {
            "delta": 0.9,
            "radius_scale": 0.5,
            "hoeffding": 1e-5,
            "bernstein": 1e-3,
            "until": 1e-3,
        },
    },
    quick={"seeds": 3, "sizes": [320, 4096, 32_000]},
    cases=cases,
    run=run,
    panels={
        "text-partial": Panel("The paper's text, partial coverage (Figure 1)", "rows", "loss"),
        "text-full": Panel("The paper's text, full coverage (Figure 2)", "rows", "loss"),
        "notebook-partial": Panel("The authors' notebook, partial coverage", "rows", "loss"),
        "notebook-full": Panel("The authors' notebook, full coverage", "rows", "loss"),
    },
)
