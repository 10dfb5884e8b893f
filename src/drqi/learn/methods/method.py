"""What every method is, and what it hands back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import ClassVar

from drqi.confidence.budget import Budget
from drqi.core.arrays import Floats, Ints
from drqi.core.labels import ByState
from drqi.core.source import Source
from drqi.learn.bounds.holdout import Parts
from drqi.learn.dataset import Dataset
from drqi.learn.declarations import Declarations
from drqi.learn.results import Centres, Radii


@dataclass(frozen=True, eq=False)
class Learned:
    """A method's answer, by index: (S,) arrays, or (horizon, S).

    actions: indices, or probabilities with one more axis.
    q: the table for which the actions are greedy, if there is one.
    lower_bound: on the policy's true value from the start, or None where nothing is proved.
    assumptions: sentences on what the bound needs, or on why there is none. `fit` adds those that
        follow from the dataset alone.
    parts: the division of the log, if the policy saw only the earlier part.
    by_label: the policy and the values, for a method that also answers for states never logged.
    features: of some states and actions, if the bound takes the model to be linear in them.
    radii, centres: of the method's confidence sets, as a fit shows them.
    """

    actions: Ints | Floats
    values: Floats
    q: Floats | None
    lower_bound: float | None = None
    assumptions: tuple[str, ...] = ()
    parts: Parts | None = None
    by_label: tuple[ByState[Hashable], ByState[float]] | None = None
    features: Callable[[Ints, Ints], Floats] | None = None
    radii: Radii | None = None
    centres: Centres | None = None


class Method(ABC):
    """The arguments of a method's constructor are its own options in `fit`."""

    keeps_unknown: ClassVar[bool] = False  # It can use rows whose next state is unknown.
    holds_out: ClassVar[bool] = False  # It bounds a fixed policy on later rows.

    @property
    def knows_rewards(self) -> bool:
        """Whether its options give the rewards, so that the logged ones are not used."""
        return False

    def declared(self, given: Declarations, log: Source) -> Declarations:
        """The declarations, with what the options add to them."""
        return replace(given, may_condense=True)

    @abstractmethod
    def learn(self, data: Dataset, budget: Budget) -> Learned: ...
