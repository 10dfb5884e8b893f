"""What `fit` and `certify` return, in the user's own labels."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any, TypeAlias, TypedDict, TypeVar

from drqi.confidence.budget import Spending
from drqi.core.arrays import Floats
from drqi.core.labels import ByState
from drqi.core.policy import LOGGED, Action, defers
from drqi.io.results import Origin, defaults, header, keyed, origin_of, write_result
from drqi.learn.checks.findings import Check
from drqi.learn.dataset import Dataset
from drqi.learn.deferring import Deferring
from drqi.learn.shortfalls import Shortfall
from drqi.learn.workings import ByPair

Value = TypeVar("Value")
# With a horizon, each of these is a tuple by step.
States: TypeAlias = ByState[Value] | tuple[ByState[Value], ...]
Pairs: TypeAlias = ByPair[Value] | tuple[ByPair[Value], ...]
Radii: TypeAlias = Pairs[float] | Floats
Centres: TypeAlias = Pairs[Floats] | Floats


class Settings(TypedDict, total=False):
    """The arguments of a call. A fit also has its method's own options."""

    gamma: float
    delta: float
    reward_range: tuple[float, float]
    return_range: tuple[float, float] | None
    horizon: int | None
    stationary: bool
    sampling: str
    stopping: str
    fallback: str | None
    declared: list[str]
    backend: str
    tol: float | None
    seed: int | None
    transitions: int
    method: str
    iterations: int | None
    ties: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """What a fit and a certificate both have.

    Attributes:
        assumptions: What the bounds need, in sentences, or why there are none.
        checks: Those assumptions that the log can refute, each with its verdict.
        warnings: Each was also raised through `warnings.warn`.
        ledger: What delta was spent on.
        settings: The arguments, and the seed of any random split.
        data_hash: SHA-256 of the log's counts, the same for every format of one log.
    """

    assumptions: tuple[str, ...] = field(repr=False)
    checks: tuple[Check, ...] = field(repr=False)
    warnings: tuple[str, ...]
    ledger: tuple[Spending, ...] = field(repr=False)
    settings: Settings = field(repr=False)
    data_hash: str = field(repr=False)
    _shortfalls: Callable[[], tuple[Shortfall, ...]] = field(repr=False, default=tuple)

    @cached_property
    def shortfalls(self) -> tuple[Shortfall, ...]:
        """The pairs whose lack of data costs the bound most, worst first. It is an estimate."""
        return self._shortfalls()

    @property
    def is_withheld(self) -> bool:
        """Whether a check refuted an assumption that was not overruled."""
        return any(check.status == "refuted" for check in self.checks)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the result as versioned JSON. It replaces only a result of the same kind."""
        write_result(self.document(), path)

    def document(self) -> dict[str, object]:
        """The result as JSON data."""
        return {
            "assumptions": list(self.assumptions),
            "checks": [check._asdict() for check in self.checks],
            "warnings": list(self.warnings),
            "ledger": [entry._asdict() for entry in self.ledger],
            "shortfalls": [shortfall._asdict() for shortfall in self.shortfalls],
            "settings": dict(self.settings),
            "data_hash": self.data_hash,
        }


@dataclass(frozen=True, eq=False)
class Fit(Result):
    """A learned policy, and what is proved about it.

    With a horizon, each mapping is a tuple of mappings by step.

    Attributes:
        policy: The action for each state's label. Its `default` holds for states never seen.
            With a fallback it lists only the states in which it chooses, its `default` is
            `drqi.AS_LOGGED`, and its `deferred` has the other states of the log.
        values: Where there is a `lower_bound`, a lower bound for each state; else an estimate.
        lower_bound: On the policy's true value from the start, or None where nothing is proved.
        q: By (state, action), the table for which the policy is greedy. It is not saved.
        radii: Of DRQI's sets by (state, action), or LM-DRQI's by feature. They are not saved.
        centres: Of the same sets, with one entry for each outcome.
    """

    policy: States[Action]
    values: States[float]
    lower_bound: float | None
    q: Pairs[float] | None = field(default=None, repr=False)
    radii: Radii | None = field(default=None, repr=False)
    centres: Centres | None = field(default=None, repr=False)

    @property
    def origin(self) -> Origin | None:
        """Which rows the policy was learned from."""
        return origin_of(self.policy)

    def document(self) -> dict[str, object]:
        weights = getattr(self.policy, "weights", None)
        return {
            **header("fit"),
            "lower_bound": self.lower_bound,
            "policy": _listing_mixtures(keyed(self.policy)),
            "default_action": defaults(self.policy),
            **({"deferred": _deferred(self.policy)} if defers(self.policy) else {}),
            "values": keyed(self.values),
            **_labels(self.values),
            **({} if weights is None else {"weights": weights.tolist()}),
            "origin": None if self.origin is None else self.origin._asdict(),
            **super().document(),
        }


@dataclass(frozen=True, eq=False)
class Certificate(Result):
    """Bounds that all hold together with probability at least 1 - delta, under `assumptions`.

    Whatever rests on a refuted assumption is None.

    Attributes:
        lower_bound: On the policy's true value from the start.
        upper_bound: On the same value.
        optimum_upper_bound: On the best value that any policy has.
        loss_upper_bound: On how far the policy is below that.
        baseline_upper_bound: On the baseline's value, if there is one.
        gain_lower_bound: On the policy's value less the baseline's.
        verdict: "better" if that is above 0, and otherwise "not shown".
        lower_values: For each state, as in a fit's `values`.
    """

    lower_bound: float | None = None
    upper_bound: float | None = None
    optimum_upper_bound: float | None = None
    loss_upper_bound: float | None = None
    baseline_upper_bound: float | None = None
    verdict: str | None = None
    lower_values: States[float] | None = None
    gain_lower_bound: float | None = None

    def document(self) -> dict[str, object]:
        values = self.lower_values
        return {
            **header("certificate"),
            **{name: getattr(self, name) for name in BOUNDS},
            **({"lower_values": None} if values is None else {"lower_values": keyed(values)}),
            **({} if values is None else _labels(values)),
            **super().document(),
        }


BOUNDS = (
    *("lower_bound", "upper_bound", "optimum_upper_bound", "loss_upper_bound"),
    *("baseline_upper_bound", "gain_lower_bound", "verdict"),
)


def _listing_mixtures(policy: Any) -> Any:
    """Probabilities as pairs, since JSON's keys would lose the types of the actions."""
    if isinstance(policy, list):
        return [_listing_mixtures(step) for step in policy]
    return {
        state: {"probabilities": [*map(list, choice.items())]}
        if isinstance(choice, dict)
        else choice
        for state, choice in policy.items()
    }


def _deferred(policy: Any) -> list[Any]:
    return [_deferred(step) for step in policy] if isinstance(policy, tuple) else [*policy.deferred]


def _labels(values: States[float]) -> dict[str, Any]:
    """What JSON's keys cannot hold: the states with their types, and the value of any other."""
    return {"states": list(first_step(values)), "default_value": defaults(values)}


def first_step(table: States[Value]) -> ByState[Value]:
    return table if isinstance(table, ByState) else table[0]


def settings(data: Dataset) -> Settings:
    if isinstance(data, Deferring):
        return {**settings(data.plain), "fallback": LOGGED}
    is_declared = {
        "rewards": data.rewards is not None,
        "support": data.support is not None,
        "start": data.start is not None,
        "spaces": data.declared,
        "allowed": not data.allowed.all(),
    }
    return {
        "gamma": data.gamma,
        "delta": data.delta,
        "reward_range": data.ranges.reward,
        "return_range": data.ranges.returns,
        "horizon": data.horizon,
        "stationary": data.stationary,
        "sampling": "independent" if data.independent else "adaptive",
        "stopping": "any" if data.stops_anywhere else "planned",
        "fallback": None,
        "declared": [name for name, is_given in is_declared.items() if is_given],
        "backend": data.backend_name,
        "tol": data.tol,
        "seed": data.seed.value,
        "transitions": len(data.source),
    }
