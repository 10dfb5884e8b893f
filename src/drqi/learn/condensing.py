"""Declared spaces that are far larger than the log, held in memory that follows the log.

States that neither the log nor a declaration mentions are all alike: nothing leads to them, and
none of their pairs has a row. So one of them is computed, and stands for the rest, provided that a
given policy treats them alike. The same goes for actions. Whatever counts states or pairs, as a
union bound does, counts the declared ones.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from drqi.core import labels
from drqi.core.arrays import Ints
from drqi.core.labels import Labels
from drqi.core.policy import Rules


@dataclass(frozen=True, eq=False)
class Condensed:
    """A space as it was `declared`, the labels that are `kept`, and each one's place in those."""

    declared: Labels
    kept: Labels
    places: Ints

    @classmethod
    def whole(cls, space: Labels) -> "Condensed":
        return cls(space, space, np.arange(len(space)))

    @classmethod
    def around(cls, space: Labels, mentioned: Ints) -> "Condensed":
        """The first of the other labels stands for them all, since it is the one that wins ties."""
        is_kept = np.zeros(len(space), dtype=np.bool_)
        is_kept[mentioned] = True
        stand_in = int(is_kept.argmin())
        is_kept[stand_in] = True
        places = np.cumsum(is_kept) - 1
        kept = tuple(space[at] for at in np.flatnonzero(is_kept).tolist())
        return cls(space, kept, np.where(is_kept, places, places[stand_in]))

    def plus(self, label: Hashable) -> "Condensed":
        """With one more label, at the end."""
        places = np.append(self.places, len(self.kept))
        return Condensed((*self.declared, label), (*self.kept, label), places)

    @cached_property
    def weights(self) -> Ints:
        """How many declared labels each kept one stands for."""
        return np.bincount(self.places)

    @property
    def left_out(self) -> int:
        return len(self.declared) - len(self.kept)

    def kept_rules(self, rules: Rules) -> Rules:
        """Without the states that are left out, whose rule is their stand-in's."""
        if not self.left_out:
            return rules
        is_kept = labels.find(rules, self.kept) >= 0
        return dict(compress(rules.items(), is_kept))

    def columns(self, others: int) -> Ints:
        """The columns of a row in the declared order, with `others` at the end.

        As stored, a row has the kept states, then the others, then the states that are left out.
        """
        kept = len(self.kept)
        columns = np.full(len(self.declared), -1)
        columns[np.unique(self.places, return_index=True)[1]] = np.arange(kept)
        columns[columns < 0] = kept + others + np.arange(self.left_out)
        return np.append(columns, kept + np.arange(others))


def unusual_states(rules: Rules, states: Labels) -> Ints:
    """Where the policy departs from its commonest rule, which may be to give no action."""
    numbers: dict[str, int] = {}
    kinds = np.zeros(len(states), np.int64)
    kinds[labels.indices(rules, states, "state")] = [
        numbers.setdefault(repr(rule), len(numbers) + 1) for rule in rules.values()
    ]
    return np.flatnonzero(kinds != np.bincount(kinds).argmax())
