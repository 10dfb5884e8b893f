"""The joint bound measures each value from a base, so that no target has a negative part."""

from dataclasses import replace

import numpy as np

from drqi.confidence.tickets import Draws, Nodes, Tickets
from drqi.core.arrays import Floats
from drqi.learn.bounds.chains import Layout
from drqi.learn.dataset import Dataset

_ROUNDING = 1e-14
_MOST_LOWERINGS, _MOST_WORK = 2_000, 10**8


class Bases:
    """The sum of the chains' values at the start is at least `offset + nodes.weights @ x`.

    A state's base is the least target that its pairs can have. A range of returns can put that
    above a reward plus the next state's base. It is then lowered to suit the earlier rows.
    """

    def __init__(self, data: Dataset, layout: Layout, earlier: Tickets) -> None:
        self._states = layout.states
        floors, ceilings = (_limits(data, layout, side) for side in (1, -1))
        self._least = floors.copy()
        self._least[layout.states] = _least_targets(data, layout)[layout.states]
        is_known = (earlier.discounts > 0) & ~layout.is_unknown(earlier.successors)
        margins = (1 - data.gamma) * (ceilings - floors) / 50
        self._bases = self._lowered(earlier.take(is_known), margins)
        tops = (ceilings - self._bases)[layout.states]
        tops = np.maximum(tops, _ROUNDING * (tops.max(initial=0) or 1))
        self.nodes = Nodes(layout.states, layout.shares, layout.n_states, layout.weights, tops)
        self.offset = layout.at_start(self._bases)

    def shifted(self, draws: Draws) -> Draws:
        """With targets that are measured from the bases."""
        tickets, own = draws.tickets, self._states[draws.tickets.owners]
        bases = self._bases[own]
        constants, slack = tickets.targets(self._bases) - bases, _ROUNDING * np.abs(bases)
        # With a negative constant the wealth is not convex, so the least target takes its place.
        is_negative = constants < -slack
        constants = np.where(is_negative, self._least[own] - bases, constants)
        tickets = replace(
            tickets,
            constants=np.where(constants > slack, constants, 0),
            discounts=np.where(is_negative, 0, tickets.discounts),
        )
        return draws._replace(tickets=tickets)

    def _lowered(self, tickets: Tickets, margins: Floats) -> Floats:
        """With a discount, only going a little too far each time brings this to an end."""
        bases, own = self._least.copy(), self._states[tickets.owners]
        for _ in range(min(_MOST_LOWERINGS, _MOST_WORK // (len(tickets) + 1))):
            targets = tickets.targets(bases)
            is_below = targets < bases[own] - _ROUNDING * np.abs(bases[own])
            if not is_below.any():
                break
            np.minimum.at(bases, own[is_below], (targets - margins[own])[is_below])
        return bases


def _floors(data: Dataset, signs: Floats) -> Floats:
    """Of sign times a value, for each of these signs and each step up to the end."""
    mirrored = {1: data.ranges, -1: data.ranges.negated()}
    steps = range((data.horizon or 1) + 1)
    return np.array([[mirrored[sign].floor(step) for step in steps] for sign in signs.tolist()])


def _limits(data: Dataset, layout: Layout, side: int) -> Floats:
    """The least value of each state, or on side -1 the greatest."""
    return side * _by_state(data, layout, _floors(data, side * layout.signs)[:, :-1])


def _least_targets(data: Dataset, layout: Layout) -> Floats:
    floors = _floors(data, layout.signs)
    least = floors[:, :-1]
    if data.rewards is not None:  # With a mean in place of the reward, a target is no return.
        means = np.outer(layout.signs, data.rewards[data.allowed]).min(axis=1, keepdims=True)
        least = np.minimum(least, means + data.gamma * np.minimum(floors[:, 1:], 0))
    return _by_state(data, layout, least)


def _by_state(data: Dataset, layout: Layout, floors: Floats) -> Floats:
    """A state without actions is worth 0, and an unknown state or a start may be one."""
    acts, or_zero = np.asarray(data.allowed.any(axis=1)), np.minimum(floors, 0)
    start = floors[:, 0] if acts.all() else or_zero[:, 0]
    return layout.by_state(start, np.where(acts[layout.listed], floors[..., None], 0), or_zero)
