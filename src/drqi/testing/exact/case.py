"""One input for the code under test: rows with their balls, and for a model its rewards."""

import hashlib
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from drqi.core.arrays import Bools, Floats
from drqi.testing.exact.balls import EXACT_BALLS, ExactDivergence


@dataclass(frozen=True, eq=False)
class Case:
    """Rows `p` of shape (m, n) that share the n values `v`. Equal cases hash alike.

    A row means itself divided by its exact sum. `radius` has one entry per row, always in TV and
    never in L1. An interval has `lower <= p <= upper` instead. In a model, row s * A + a belongs to
    `rewards[s, a]`.
    """

    ball: str
    p: Floats
    v: Floats
    radius: Floats
    metric: Floats | None = None
    lower: Floats | None = None
    upper: Floats | None = None
    nominal: bool = False
    maximise: bool = False
    rewards: Floats | None = None
    gamma: float = 0.0

    @property
    def n_states(self) -> int:
        return len(self.v)

    @property
    def n_rows(self) -> int:
        return len(self.p)

    @property
    def sign(self) -> int:
        """Nature minimises `sign * v`."""
        return -1 if self.maximise else 1

    @property
    def box(self) -> tuple[Floats, Floats]:
        assert self.lower is not None
        assert self.upper is not None
        return self.lower, self.upper

    @property
    def pay(self) -> Floats:
        assert self.rewards is not None
        return self.rewards

    @property
    def divergence(self) -> ExactDivergence:
        divergence = EXACT_BALLS[self.ball].divergence
        assert divergence is not None
        return divergence

    @property
    def reachable(self) -> Bools:
        """The states on which nature may put mass, for a case of one row."""
        is_confined = self.nominal or not EXACT_BALLS[self.ball].leaves_support
        return np.asarray(self.p[0] > 0) if is_confined else np.ones(self.n_states, dtype=np.bool_)

    def take(self, rows: Any) -> "Case":
        """Some of the rows, without the rewards."""
        box = {} if self.lower is None else {"lower": self.box[0][rows], "upper": self.box[1][rows]}
        return self.but(p=self.p[rows], radius=self.radius[rows], rewards=None, gamma=0.0, **box)

    def rows(self) -> list["Case"]:
        if self.n_rows == 1 and self.rewards is None:
            return [self]
        return [self.take([index]) for index in range(self.n_rows)]

    def on_states(self, states: Any) -> "Case":
        """Some of the states, in the given order. The rows are not normalised again."""
        case = self
        if self.rewards is not None:
            pairs = np.arange(self.n_rows).reshape(self.rewards.shape)[states].ravel()
            case = self.take(pairs).but(rewards=self.rewards[states], gamma=self.gamma)
        if case.lower is not None:
            case = case.but(lower=case.box[0][:, states], upper=case.box[1][:, states])
        metric = None if case.metric is None else case.metric[np.ix_(states, states)]
        return case.but(p=case.p[:, states], v=case.v[states], metric=metric)

    def but(self, **changes: Any) -> "Case":
        return replace(self, **changes)

    @cached_property
    def _digest(self) -> bytes:
        digest = hashlib.sha256(repr(self.p.shape).encode())
        for field in fields(self):
            part = getattr(self, field.name)
            digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
        return digest.digest()

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Case) and self._digest == other._digest


def line_metric(n_states: int) -> Floats:
    places = np.arange(n_states, dtype=np.float64)
    return np.abs(places[:, None] - places)


def scale_of(values: Floats) -> float:
    """The range of the values; if they are all equal, their size or 1."""
    return float(np.ptp(values)) or max(float(np.abs(values).max()), 1.0)
