"""What `fit` and `certify` return, in the user's own labels."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any, TypeVar

from drqi.confidence.budget import Spending
from drqi.core.labels import ByState
from drqi.io.results import Origin, defaults, header, keyed, origin_of, write_result
from drqi.learn.checks.findings import Check
from drqi.learn.shortfalls import Shortfall
from drqi.learn.task import Task

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False, kw_only=True)
class _Result:
    """assumptions: what the bounds need, or why there are none.
    checks: those assumptions that the log can refute, each with its verdict.
    ledger: what delta was spent on.
    data_hash: SHA-256 of the log's counts, the same for every format of one log.
    """

    assumptions: tuple[str, ...]
    checks: tuple[Check, ...]
    warnings: tuple[str, ...]
    ledger: tuple[Spending, ...]
    settings: Mapping[str, Any]
    data_hash: str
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

    def document(self) -> dict[str, Any]:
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
class Fit(_Result):
    """A learned policy, and what is proved about it.

    policy, values: mappings from state labels (with a horizon, a tuple of them by step), whose
        `default` holds for states never seen. Where there is a `lower_bound`, each value is a lower
        bound for its state; otherwise it is the method's estimate.
    lower_bound: on the policy's true value from the start, or None where nothing is proved.
    q: by (state, action), the table for which the policy is greedy.
    radii, centres: DRQI's confidence sets by (state, action), or LM-DRQI's by feature.

    The last three are None where a method has none, and are not saved.
    """

    policy: Any
    values: Any
    lower_bound: float | None
    q: Any = field(default=None, repr=False)
    radii: Any = field(default=None, repr=False)
    centres: Any = field(default=None, repr=False)

    @property
    def origin(self) -> Origin | None:
        """Which rows the policy was learned from."""
        return origin_of(self.policy)

    def document(self) -> dict[str, Any]:
        weights = getattr(self.policy, "weights", None)
        return {
            **header("fit"),
            "lower_bound": self.lower_bound,
            "policy": keyed(self.policy),
            "default_action": defaults(self.policy),
            "values": keyed(self.values),
            **_labels(self.values),
            **({} if weights is None else {"weights": weights.tolist()}),
            "origin": None if self.origin is None else self.origin._asdict(),
            **super().document(),
        }


@dataclass(frozen=True, eq=False)
class Certificate(_Result):
    """Bounds that all hold together with probability at least 1 - delta, under `assumptions`.

    lower_bound, upper_bound: on the policy's true value from the start.
    optimum_upper_bound: on the best value that any policy has; loss_upper_bound: on how far the
        policy is below that.
    lower_values: for each state, as in a fit's `values`.
    verdict: "better" if the lower bound exceeds `baseline_upper_bound`, otherwise "not shown".

    Whatever rests on a refuted assumption is None, as are the last two without a baseline.
    """

    lower_bound: float | None = None
    upper_bound: float | None = None
    optimum_upper_bound: float | None = None
    loss_upper_bound: float | None = None
    baseline_upper_bound: float | None = None
    verdict: str | None = None
    lower_values: Any = None

    def document(self) -> dict[str, Any]:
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
    *("baseline_upper_bound", "verdict"),
)


def _labels(values: Any) -> dict[str, Any]:
    """What JSON's keys cannot hold: the states with their types, and the value of any other."""
    first = values if isinstance(values, Mapping) else values[0]
    return {"states": list(first), "default_value": defaults(values)}


def by_state(task: Task, steps: Sequence[Sequence[Value]], defaults: Sequence[Value]) -> Any:
    tables = [
        ByState(dict[Hashable, Value](zip(task.state_space, step, strict=True)), default)
        for step, default in zip(steps, defaults, strict=True)
    ]
    return tables[0] if task.horizon is None else tuple(tables)


def settings(task: Task) -> dict[str, Any]:
    known = {"rewards": task.rewards, "support": task.support, "start": task.start}
    declared = [name for name, value in known.items() if value is not None]
    declared += ["spaces"] * task.declared + ["allowed"] * (not task.allowed.all())
    return {
        "gamma": task.gamma,
        "delta": task.delta,
        "reward_range": task.ranges.reward,
        "return_range": task.ranges.returns,
        "horizon": task.horizon,
        "stationary": task.stationary,
        "sampling": "independent" if task.independent else "adaptive",
        "declared": declared,
        "backend": task.backend_name,
        "tol": task.tol,
        "seed": task.seed.value,
        "transitions": len(task.source),
    }
