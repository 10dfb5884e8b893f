"""What the three levels whose answers have enclosures share: rows, Bellman steps and solvers."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from math import ceil
from random import Random
from typing import Any, ClassVar

import numpy as np

from drqi.core import arrays
from drqi.core.arrays import Floats
from drqi.core.balls import ground_metric
from drqi.core.errors import InputError
from drqi.testing.exact.case import Case
from drqi.testing.inputs import domain, shrinking
from drqi.testing.inputs.variations import PROPERTIES
from drqi.testing.levels.level import Level
from drqi.testing.outcomes import Outcome
from drqi.testing.runners.programs import plain

_MOST_DRAWS = 20


class Enclosed(Level[Case]):
    """Half of the random inputs are drawn to be ordinary, and the others to be hard."""

    groups: ClassVar[Mapping[str, Any]]
    n_random: ClassVar[int]
    n_per_property: ClassVar[int]
    is_solved: ClassVar[bool] = False

    @abstractmethod
    def designed(self, group: str) -> Iterable[Case]: ...

    @abstractmethod
    def drawn(self, source: Random, is_ordinary: bool) -> Case: ...

    @abstractmethod
    def arguments(self, case: Case) -> dict[str, Any]: ...

    def admit(self, given: Case) -> Case | None:
        admitted = domain.admit(given, self.options)
        is_wanted = admitted and (self.options.domain == "all" or self.is_ordinary(admitted))
        return admitted if is_wanted else None

    def is_ordinary(self, given: Case) -> bool:
        return domain.is_ordinary(given, self.options)

    def designed_checks(self) -> list[str]:
        return [group for group in self.groups if self._admitted[group]]

    def checks(self) -> list[str]:
        return [*self.designed_checks(), "random", *PROPERTIES]

    def inputs(self, check: str, amount: float, seed: int) -> list[Case]:
        if check in self.groups:
            return self._admitted[check]
        source = Random(f"{check} {seed}")
        if check == "random":
            count = ceil(amount * self.n_random)
            return self._distinct(self._redrawn(source, index % 2 == 0) for index in range(count))
        cases = []
        for index in range(1 + ceil(amount * self.n_per_property)):
            case = self._redrawn(source, index % 2 == 0)
            cases += [case, PROPERTIES[check](case, self.is_solved, source)]
        return self._distinct(cases)

    def _redrawn(self, source: Random, is_ordinary: bool) -> Case:
        """A draw that is meant to be ordinary is repeated until it is, under these options."""
        for _ in range(_MOST_DRAWS):
            case = self.drawn(source, is_ordinary)
            if not is_ordinary or ((admitted := self.admit(case)) and self.is_ordinary(admitted)):
                break
        return case

    @cached_property
    def _admitted(self) -> dict[str, list[Case]]:
        return {group: self._distinct(self.designed(group)) for group in self.groups}

    def _distinct(self, cases: Iterable[Case]) -> list[Case]:
        return list(dict.fromkeys(filter(None, map(self.admit, cases))))

    def ordinary_size(self, source: Random, most: int) -> int:
        sizes = np.clip((2, most), self.options.min_states, self.options.max_states).tolist()
        return source.randint(*sizes)

    def simpler(self, given: Case) -> Iterator[Case]:
        now = shrinking.complexity(given)
        for case in filter(None, map(self.admit, shrinking.simpler(given))):
            if shrinking.complexity(case) < now:
                yield case

    def complexity(self, given: Case) -> tuple[float, ...]:
        return shrinking.complexity(given)

    def notes(self, outcomes: Sequence[Outcome]) -> list[str]:
        notes, options = super().notes(outcomes), self.options
        has_zeros = options.inputs is None and not options.full_support and options.centre == "any"
        if options.domain == "ordinary" and has_zeros and not self.ball.leaves_support:
            notes.append("for this ball a centre with zeros is not ordinary, so none was tried")
        return notes

    def written(self, given: Case) -> dict[str, Any]:
        return {name: plain(value) for name, value in self.arguments(given).items()}

    def typed(self, array: Floats, shape: tuple[int, ...] | None = None) -> Any:
        return array.reshape(array.shape if shape is None else shape).astype(self.options.dtype)

    def ball_arguments(self, case: Case, shape: tuple[int, ...]) -> dict[str, Any]:
        """What follows the rows and values in a call. The rows have that shape."""
        if case.lower is not None:
            lower, upper = case.box
            return {"lower": self.typed(lower, shape), "upper": self.typed(upper, shape)}
        radii = case.radius * self.options.radius_unit
        has_several = self.options.batched == "radii" or self.options.radii == "per-pair"
        radius = self.typed(radii, shape[:-1]) if has_several else float(radii[0])
        if case.weights is not None:
            return {"radius": radius, "weights": self.typed(case.weights)}
        if case.metric is None:
            return {"radius": radius}
        return {"radius": radius, "metric": self.typed(case.metric)}

    def rounded(self, values: Any, name: str) -> Floats:
        return self.options.cast(arrays.floats(values, name))

    def read_rows(self, data: Mapping[str, Any], name: str, v: Any) -> Case:
        """The rows `data[name]` with their ball: checked, but not moved into the domain."""
        values = self.rounded(v, "v").reshape(-1)
        p = self.rounded(data[name], name).reshape(-1, len(values))
        for row in p:
            arrays.distribution(row, len(values), name)
        is_nominal, is_max = self.options.support == "nominal", self.options.sense == "max"
        case = Case(self.ball, p, values, np.zeros(len(p)), nominal=is_nominal, maximise=is_max)
        if self.ball.geometry.has_box:
            lower, upper = (self.rounded(data[k], k).reshape(p.shape) for k in ("lower", "upper"))
            if not ((lower >= 0) & (lower <= p) & (p <= upper)).all():
                raise InputError(f"an interval needs 0 <= lower <= {name} <= upper")
            return case.but(lower=lower, upper=upper)
        radii = self.rounded(data["radius"], "radius").ravel() / self.options.radius_unit
        if (radii < 0).any():
            raise InputError("a radius cannot be negative")
        if (radii > self.ball.largest_radius).any():
            raise InputError(f"a radius of {self.ball.name} is at most {self.ball.largest_radius}")
        case = case.but(radius=case.radius + radii)
        if self.ball.geometry.has_weights:
            weights = self.rounded(data["weights"], "weights")
            if weights.shape != values.shape or not weights.min() > 0:
                raise InputError("weights must have one positive number for each state")
            return case.but(weights=weights)
        if not self.options.metric:
            return case
        metric = ground_metric(self.rounded(data["metric"], "metric"))
        return case.but(metric=metric.reshape(len(values), len(values)))
