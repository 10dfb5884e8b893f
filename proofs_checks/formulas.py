"""Every bound on the loss, written once as a SymPy expression.

The public functions evaluate these expressions and the symbolic claims transform them. The
horizon H = 1 / (1 - gamma) is a symbol of its own, and c is a constant that the source leaves open.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import sympy
from sympy import Max, log, sqrt

S, A, gamma, delta, C, c = sympy.symbols(
    "states actions gamma delta concentrability constant", positive=True
)
d, rank, coordinates, coverage, sigma, p_min = sympy.symbols(
    "dimension rank coordinates coverage sigma least_probability", positive=True
)
H, N, K, epsilon = sympy.symbols("horizon samples iterations epsilon", positive=True)

PRINTED_TAIL = 2 * gamma ** (K + 1) * H**2
REPAIRED_TAIL = gamma**K * H


@dataclass(frozen=True)
class Formula:
    """loss <= statistical + tail, except with probability `failures` times delta.

    Rewards lie in [0, 1]. The source states it only under `conditions`, in which epsilon is the
    bound's own value. `variants` names the attribute of a setting that a symbol stands for, where
    that is not the one of its own name.
    """

    statistical: Any
    tail: Any = sympy.S.Zero
    failures: int = 1
    conditions: tuple[Any, ...] = ()
    variants: Mapping[Any, str] = field(default_factory=dict)

    @property
    def is_open(self) -> bool:
        """Whether the source leaves a constant open."""
        return bool(self.statistical.has(c))

    @property
    def is_robust(self) -> bool:
        return bool(self.statistical.has(sigma))

    def times(self, factor: Any) -> "Formula":
        return replace(self, statistical=factor * self.statistical)


_level = delta / (S * A)
_t = log(2 * S / _level)
_added = log(1 / delta)
_a = Max(_t - _added, 0) / sqrt(_added)
_eq_9 = Max(S, 2 * log(2 / _level))

# After n samples, two members of a ball are at most sqrt(W / n) apart in total variation.
SQUARED_DIAMETERS = {
    "tv": 4 * _eq_9,
    "wasserstein": 2 * (S * log(2) - log(_level)),
    "kl": 2 * S * _t * (1 + log(2 * _t + 2)),
    "chi2": S * (Max(2 * _t + _added, (_a + sqrt(_a**2 + 2 * _t)) ** 2) + _added),
}
THEOREMS = {"tv": "theorem-3", "wasserstein": "theorem-4", "kl": "theorem-5", "chi2": "theorem-6"}


def _printed(width: Any, *conditions: Any) -> Formula:
    return Formula(64 * gamma * H**2 * sqrt(C * S * width / N), PRINTED_TAIL, 1, conditions)


def _repaired(squared_diameter: Any) -> Formula:
    width = Max(2 * squared_diameter, 8 * log(S / delta), evaluate=False)
    return Formula(gamma * H**2 * sqrt(C * S * width / N), REPAIRED_TAIL, failures=2)


_linear = c * log(N * d * H / delta) * H**2
_corollary = _linear * sqrt(d * C * rank**2 * log(sympy.E / delta) / N)
_spread = sqrt(d) + sqrt((d * log(N) + log(2 * d / delta)) / 2) + sympy.S.Half
_CLIPPED = {C: "clipped_concentrability"}
_ROBUST = {C: "robust_concentrability"}
_BY_COORDINATE = {C: "coordinate_condition_number", rank: "data_rank"}

FORMULAS = {
    "theorem-1": Formula(H**2 * sqrt(c * C * Max(S**2, 2 * log(2 * S**2 * A / delta)) / N)),
    "theorem-1-repaired": Formula(H**2 * sqrt(c * C * S * _eq_9 / N)),
    "theorem-2": Formula(H**2 * sqrt(c * d * rank / (coverage * N))),
    "theorem-2-repaired": Formula(H**2 * sqrt(c * d * coordinates / (coverage * N))),
    "theorem-3": _printed(_eq_9),
    "theorem-4": _printed(c * S * log(S * A / delta)),
    "theorem-5": _printed(c * S * log(S**2 * A / delta) * log(N), N >= 2),
    "theorem-6": _printed(c * S * log(S**2 * A / delta)),
    **{f"{THEOREMS[ball]}-repaired": _repaired(w) for ball, w in SQUARED_DIAMETERS.items()},
    "theorem-7": Formula(_linear * sqrt(d * rank / (coverage * N)), PRINTED_TAIL),
    "theorem-7-repaired": Formula(
        gamma * H**2 * (2 * _spread * sqrt(coordinates / (coverage * N)) + 1 / N),
        REPAIRED_TAIL,
        failures=2,
    ),
    "corollary-1": Formula(_corollary, PRINTED_TAIL, variants=_BY_COORDINATE),
    "corollary-1-repaired": Formula(_corollary, REPAIRED_TAIL, variants=_BY_COORDINATE),
    # The rest are rates, given by their sources without logarithms.
    "drqi": Formula(c * sqrt(S**2 * C * H**4 / N)),
    "vi-lcb": Formula(c * sqrt(S * C * H**5 / N)),
    "vi-lcb-bernstein": Formula(c * sqrt(S * C * H**3 / N), variants=_CLIPPED),
    "drvi-lcb": Formula(c * sqrt(S * C * H**4 / (p_min * sigma**2 * N)), variants=_ROBUST),
    "model-pessimism": Formula(c * sqrt(S**2 * A * C * H**4 / N)),
    "linear-model-pessimism": Formula(
        c * sqrt(rank**2 * d * C * H**4 / N), variants={C: "condition_number", rank: "data_rank"}
    ),
    "linear-reward-pessimism": Formula(
        c * d * sqrt(rank * H**4 / (coverage * N)), variants={coverage: "joint_coverage"}
    ),
    # Lower bounds: some model makes every method lose this much.
    "minimax": Formula(c * sqrt(S * (C - 1) * H**3 / N), conditions=(C >= 1,)),
    "minimax-clipped": Formula(
        c * sqrt(S * C * H**3 / N),
        conditions=(gamma >= 2 / 3, S >= 2, 8 * gamma / S <= C, epsilon <= H / 42),
        variants=_CLIPPED,
    ),
    "minimax-robust": Formula(
        c * sqrt(S * C * H**2 / (p_min * sigma**2 * N)),
        conditions=(sympy.exp(8) <= H, log(H) <= S, 8 / S <= C),
        variants=_ROBUST,
    ),
}
