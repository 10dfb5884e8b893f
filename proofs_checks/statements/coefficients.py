"""The inequalities between the concentrability coefficients of the slides."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import drqi
from drqi.core.arrays import Floats, Ints
from drqi.core.mdp import MDP
from drqi.proofs_checks.claim import Claim, Finding
from drqi.proofs_checks.judging import Case, inequality
from drqi.proofs_checks.quantities import concentrability, occupancy, robust_concentrability
from drqi.simulate.worlds import random_mdp

_BALL = drqi.KL(0.1)
_COEFFICIENTS = {
    "1": lambda *_: 1,
    "1/S": lambda mdp, *_: 1 / mdp.n_states,
    "A": lambda mdp, *_: mdp.n_actions,
    "C*": concentrability,
    "C*_clipped": partial(concentrability, clipped=True),
    "C*_rob": partial(robust_concentrability, ball=_BALL),
}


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


def check_order(quick: bool, *, names: tuple[str, ...], uniform: bool = False) -> Finding:
    """Each named coefficient is at most the next."""
    cases = []
    for *given, inputs in _models(12 if quick else 200, uniform):
        values = [_COEFFICIENTS[name](*given) for name in names]  # type: ignore[operator]
        for at, name in enumerate(names[1:]):
            inequality_text = {"inequality": f"{names[at]} <= {name}"}
            cases.append(Case(values[at], values[at + 1], inequality_text | inputs))
    return inequality(cases)


def _claim(name: str, names: tuple[str, ...], hypotheses: str, uniform: bool = False) -> Claim:
    fails = "A" in names and not uniform
    return Claim(
        f"slides-{name}",
        "slides, repaired" if uniform else "slides",
        " <= ".join(names) + ".",
        hypotheses,
        "property test",
        partial(check_order, names=names, uniform=uniform),
        "fails" if fails else "holds",
        f"slides-{name}-repaired" if fails else None,
    )


_ANY = "Any model without endings, and any distribution of the logged pairs."

CLAIMS = [
    _claim("concentrability", ("1", "C*"), _ANY),
    _claim("clipped", ("1/S", "C*_clipped", "C*"), _ANY),
    _claim("robust", ("C*_rob", "A"), "Full coverage: every pair can be logged."),
    _claim(
        "robust-repaired",
        ("C*_clipped", "C*_rob", "A"),
        "All pairs are logged equally often.",
        True,
    ),
]
