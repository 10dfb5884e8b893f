"""The inputs of the bounds, and how to read them off a model."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from drqi.core import arrays
from drqi.core.arrays import Floats, Ints
from drqi.core.balls import KL
from drqi.core.errors import InputError
from drqi.core.linear import LinearMDP
from drqi.proofs_checks import linear_quantities as linear, quantities
from drqi.proofs_checks.quantities import Model
from drqi.proofs_checks.truth import Truth
from drqi.simulate import counts, worlds

_WHOLE = ("states", "actions", "dimension", "rank", "data_rank", "coordinates")
_MAY_BE_ZERO = ("gamma", "coverage", "joint_coverage")
_MAY_BE_INFINITE = ("concentrability", "condition_number")


@dataclass(frozen=True, kw_only=True)
class Setting:
    """What a bound depends on, besides the numbers of samples and iterations.

    `Setting.of` computes all of it from a model. By hand, give only what your bound needs. Where a
    bound names a variant that is left out, such as `clipped_concentrability`, it reads the plain
    attribute (`concentrability`, `rank` or `coverage`) in its place.

    Attributes:
        reward_range: The least and the greatest expected reward, or a linear MDP's least and
            greatest weight. The sources assume (0, 1), and each bound is scaled to this range.
        may_end: Whether episodes can end. The ending counts as one more state, which pays 0.
        concentrability: C*. It may be infinite, as may its variants.
        clipped_concentrability: C* with no occupancy counted above 1/S.
        robust_concentrability: The clipped C* of the robust optimum, over its KL ball.
        constant: A value for the constant that the source leaves open. There is no default.
        dimension: A linear MDP's d.
        rank: That of E[phi phi'] under the optimal policy.
        data_rank: The same under the data.
        coordinates: How many features the optimal policy ever meets.
        coverage: The sufficient coverage by coordinate, as in the paper's Assumption 2.
        joint_coverage: The sufficient coverage of the whole of E[phi phi'].
        leverage: The greatest phi' E[phi phi']^-1 phi of a logged pair. Give it if the coverages
            are those of the law of the pairs, and not of the log itself: the bounds then pay for
            the difference.
        condition_number: The relative condition number.
        coordinate_condition_number: The same by coordinate, as in the paper's Lemma 10.
        sigma: The KL radius of the robust bounds.
        least_probability: Their Pmin.
    """

    gamma: float
    delta: float = 0.05
    reward_range: tuple[float, float] = (0.0, 1.0)
    may_end: bool = False
    states: int | None = None
    actions: int | None = None
    concentrability: float | None = None
    clipped_concentrability: float | None = None
    robust_concentrability: float | None = None
    constant: float | None = None
    dimension: int | None = None
    rank: int | None = None
    data_rank: int | None = None
    coordinates: int | None = None
    coverage: float | None = None
    joint_coverage: float | None = None
    leverage: float | None = None
    condition_number: float | None = None
    coordinate_condition_number: float | None = None
    sigma: float | None = None
    least_probability: float | None = None

    def __post_init__(self) -> None:
        given = asdict(self)
        ends = arrays.floats(given.pop("reward_range"), "reward_range")
        if ends.shape != (2,) or ends[0] > ends[1]:
            raise InputError(f"reward_range must be (lowest, highest), not {self.reward_range!r}")
        arrays.flags(given.pop("may_end"), "may_end")
        for name, value in given.items():
            if value is None and name not in ("gamma", "delta"):
                continue
            if name in _WHOLE:
                arrays.whole_number(value, name)
            elif name not in _MAY_BE_ZERO or value != 0:
                positive(value, name, allow_inf=name.endswith(_MAY_BE_INFINITE))
        if self.gamma >= 1 or self.delta >= 1:
            raise InputError("gamma and delta must be below 1")

    @classmethod
    def of(
        cls,
        model: Model,
        pairs: Any = None,
        delta: float = 0.05,
        *,
        sigma: float | None = None,
        constant: float | None = None,
    ) -> "Setting":
        """The setting of a tabular or linear model, whose expected rewards are taken as known.

        Args:
            model: An MDP or a linear MDP, with gamma below 1.
            pairs: The (S, A) law of the logged pairs, or a behaviour policy whose discounted
                occupancy is that law. By default the policy is uniform.
            delta: The chance that a bound may be wrong.
            sigma: For the robust bounds, the radius of their KL ball.
            constant: For a bound whose source leaves a constant open.

        Examples:
            >>> import drqi
            >>> setting = Setting.of(drqi.MDP([[[1], [1]]], [[30, 10]], 0.5), [[0.25, 0.75]])
            >>> setting.concentrability, setting.reward_range
            (4.0, (10.0, 30.0))
        """
        model = worlds.with_mean_rewards(quantities.checked(model))
        if model.gamma == 1:
            raise InputError("the bounds are stated for a gamma below 1")
        law = quantities.logged_law(model, pairs)
        best = Truth(model).best_logged(law)
        paid = model.theta if isinstance(model, LinearMDP) else model.rewards[model.allowed]
        found: dict[str, Any] = {
            "concentrability": quantities.concentrability(model, best, law),
            "clipped_concentrability": quantities.concentrability(model, best, law, clipped=True),
        }
        if isinstance(model, LinearMDP):
            found |= _linear(model, best, law)
        if sigma is not None:
            robust = Truth(model, sigma=positive(sigma, "sigma"))
            best = robust.best_logged(law)
            found["robust_concentrability"] = quantities.robust_concentrability(
                robust.tabular, best, law, KL(sigma)
            )
        return cls(
            gamma=model.gamma,
            delta=delta,
            reward_range=(float(paid.min()), float(paid.max())),
            may_end=counts.may_end(model),
            states=model.n_states,
            actions=model.n_actions,
            constant=constant,
            sigma=sigma,
            least_probability=quantities.least_probability(model, best),
            **found,
        )


def positive(value: float, name: str, *, allow_inf: bool = False) -> float:
    number = arrays.floats(value, name, allow_inf=allow_inf)
    if number.ndim or number <= 0:
        raise InputError(f"{name} must be a positive number, not {value}")
    return float(number)


def _linear(model: LinearMDP, best: Ints, law: Floats) -> dict[str, Any]:
    given = (model, best, law)
    target = linear.root_moment(quantities.occupancy(model, best), model.features)
    return {
        "dimension": model.dimension,
        "rank": int(np.linalg.matrix_rank(target)),
        "data_rank": int(np.linalg.matrix_rank(linear.root_moment(law, model.features))),
        "coordinates": int(target.any(axis=0).sum()),
        "coverage": linear.sufficient_coverage(*given, by_coordinate=True),
        "joint_coverage": linear.sufficient_coverage(*given),
        "leverage": linear.greatest_leverage(law, model.features),
        "condition_number": linear.relative_condition_number(*given),
        "coordinate_condition_number": linear.relative_condition_number(*given, by_coordinate=True),
    }
