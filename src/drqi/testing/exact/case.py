"""One input for the code under test: rows with their ball, and for a model its rewards."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from drqi.core.arrays import Bools, Floats
from drqi.core.balls import Ball
from drqi.testing.exact.rational import Bounds


class Candidate(NamedTuple):
    """`ends` lie on either side of the ball's edge: distributions, or a target for each source."""

    distribution: Floats
    dual: float
    ends: tuple[Any, ...] = ()


class Line(NamedTuple):
    """`height` less `slope` times the radius."""

    height: Fraction
    slope: Fraction


class Geometry(ABC):
    """How the least mean over one kind of set is guessed and proved, for a case of one row."""

    has_box: ClassVar[bool] = False  # It has lower and upper bounds in place of a radius.
    has_weights: ClassVar[bool] = False  # A weight for each state follows the radius.
    is_proved: ClassVar[bool] = True

    @abstractmethod
    def guess(self, row: "Case", q: Floats, w: Floats) -> Candidate:
        """The optimum in floating point, for values w that span [0, 1] on the reachable states.

        It is not trusted: it is verified, and a poor one only widens the result.
        """

    @abstractmethod
    def bounds(self, row: "Case", signed: Floats, guess: Candidate, dual: Fraction) -> Bounds:
        """Bounds on the least mean of `signed - signed.min()`. It is infinite out of reach."""

    @abstractmethod
    def excludes(self, row: "Case", other: Floats, slack: float) -> bool:
        """Is it proved that each member differs from `other` by more than `slack` somewhere?"""

    def distance(self, row: "Case", other: Floats) -> float | None:
        """Roughly the radius at which `other` joins the ball, where that is quick to find."""
        return None


class Shareable(Geometry):
    """A geometry whose radius the actions of a state can share."""

    @abstractmethod
    def line(self, row: "Case", signed: Floats, guess: Candidate, dual: Fraction) -> Line:
        """It is below the least mean at every radius, and meets the lower bound at the row's."""


@dataclass(frozen=True, eq=False)
class ExactBall:
    """A ball as the oracle sees it.

    drawn_as: the library's class.
    leaves_support: the oracle has its own, since a wrong flag that was shared would pass.
    called: its name in a sentence.
    options: those options of a check that only some balls take.
    factors: what it usually means when code acts as if the radius were so many times as large.
    mirror: the ball whose divergence has its arguments exchanged.
    is_common: code for any other ball may turn out to solve this one.
    """

    name: str
    called: str
    drawn_as: type[Ball]
    leaves_support: bool
    geometry: Geometry
    options: tuple[str, ...] = ()
    factors: Mapping[float, str] = field(default_factory=dict)
    mirror: str = ""
    is_common: bool = False
    largest_radius: float = np.inf

    def __repr__(self) -> str:
        return f"<the ball {self.name} at {id(self)}>"

    def built(self, radius: Any, weights: Floats | None, **options: Any) -> Ball:
        """The library's ball of that radius."""
        return self.drawn_as(radius, **options, **({} if weights is None else {"weights": weights}))


@dataclass(frozen=True, eq=False)
class Case:
    """Rows `p` of shape (m, n) that share the n values `v`. Equal cases hash alike.

    A row means itself divided by its exact sum. `radius` has one entry per row, always in TV and
    never in L1. An interval has `lower <= p <= upper` instead.

    In a model, row s * A + a belongs to `rewards[s, a]`, which is one number or one for each next
    state. With `terminal`, the last state stays where it is, pays 0, and has radius 0. With
    `shared`, the rows of a state all have its radius, which bounds the sum of their divergences.
    """

    ball: ExactBall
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
    horizon: int | None = None
    terminal: bool = False
    weights: Floats | None = None
    shared: bool = False

    @property
    def n_states(self) -> int:
        return len(self.v)

    @property
    def n_rows(self) -> int:
        return len(self.p)

    @property
    def pairs(self) -> tuple[int, int]:
        """A model's (S, A)."""
        return self.pay.shape[0], self.pay.shape[1]

    @property
    def live_radius(self) -> Floats:
        """The radii without those of a terminal state."""
        return self.radius[: -self.pairs[1]] if self.terminal else self.radius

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
    def reachable(self) -> Bools:
        """The states on which nature may put mass, for a case of one row."""
        is_confined = self.nominal or not self.ball.leaves_support
        return np.asarray(self.p[0] > 0) if is_confined else np.ones(self.n_states, dtype=np.bool_)

    def take(self, rows: Any) -> "Case":
        """Some of the rows, without the rest of a model."""
        p, radius = self.p[rows], self.radius[rows]
        lower, upper = (
            (None, None) if self.lower is None else (self.box[0][rows], self.box[1][rows])
        )
        senses = self.nominal, self.maximise
        return Case(
            self.ball, p, self.v, radius, self.metric, lower, upper, *senses, weights=self.weights
        )

    def rows(self) -> list["Case"]:
        if self.n_rows == 1 and self.rewards is None:
            return [self]
        return [self.take(slice(index, index + 1)) for index in range(self.n_rows)]

    def on_pairs(self, states: Any, actions: Any) -> "Case":
        """A model with only the rows of those states and actions."""
        kept = np.ix_(states, actions)
        rows = self.take(np.arange(self.n_rows).reshape(self.pairs)[kept].ravel())
        steps = {"gamma": self.gamma, "horizon": self.horizon, "terminal": self.terminal}
        return rows.but(rewards=self.pay[kept], shared=self.shared, **steps)

    def on_states(self, states: Any) -> "Case":
        """Some of the states, in the given order. The rows are not normalised again."""
        case = self if self.rewards is None else self.on_pairs(states, range(self.pairs[1]))
        if case.rewards is not None and case.rewards.ndim == 3:
            case = case.but(rewards=case.rewards[:, :, states])
        if case.lower is not None:
            case = case.but(lower=case.box[0][:, states], upper=case.box[1][:, states])
        metric = None if case.metric is None else case.metric[np.ix_(states, states)]
        weights = None if case.weights is None else case.weights[states]
        return case.but(p=case.p[:, states], v=case.v[states], metric=metric, weights=weights)

    def but(self, **changes: Any) -> "Case":
        return replace(self, **changes)

    @cached_property
    def _digest(self) -> bytes:
        digest = hashlib.sha256(repr(self.p.shape).encode())
        for part in (getattr(self, each.name) for each in fields(self)):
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
    return float(values.max() - values.min()) or max(float(np.abs(values).max()), 1.0)
