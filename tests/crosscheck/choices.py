"""The choices that affect only tightness, taken from the product so that both sides use the same.

This is the only place where the cross-checks reach into the product's modules.
"""

from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from unittest import mock

import numpy as np

from drqi.learn.bounds import holdout, joint
from drqi.learn.methods import replay, vi_lcb


@dataclass
class Recorded:
    """`bets` has, for each joint bound in turn, its nodes, its states, and (batch, stakes)."""

    case: object
    divisions: dict = field(default_factory=dict)
    folds: list | None = None
    shuffled: list = field(default_factory=list)
    bets: list = field(default_factory=list)

    def divide(self, share):
        return self.divisions[round(share, 12)]

    def stakes(self, network, split, e):
        nodes, states, batches = self.bets.pop(0)
        own = [tuple(node) for node in network.nodes.tolist()]
        assert {node for node in own if node[2] in states} == set(nodes), "the nodes differ"
        found, done = [], int(split.earlier.N.sum())
        for batch, stakes in batches:
            by_node = dict(zip(nodes, stakes, strict=True))
            if self.case.kind.independent:
                rows = _data(self.case, batch)
            else:  # Only the batch's size is the product's. It follows the reference's own cut.
                size = batch.counts[batch.actions < self.case.kind.actions].sum()
                rows, done = self.case.data(slice(done, done + size)), done + size
            found.append((rows, np.array([by_node.get(node, 0) for node in own])))
        return found


@contextmanager
def recording(case):
    """Record the product's random divisions, folds and shuffles, and its batches with stakes."""
    seen, at_random, placed, folds = Recorded(case), holdout._at_random, joint._placed, vi_lcb.folds

    def dividing(task, share):
        parts = at_random(task, share)
        assert (parts.earlier.visits + parts.later.visits == task.counted.visits).all()
        seen.divisions[round(share, 12)] = _data(case, parts.earlier), _data(case, parts.later)
        return parts

    def placing(parts, past, layout, bases, planner):
        dealt, bets, plan = [], [], planner.stakes

        def dealing(edges):
            for batch in parts.batches(edges):
                dealt.append(batch)
                yield batch

        def staking(*arguments):
            bets.append((dealt[-1], plan(*arguments)))
            return bets[-1][1]

        seen.bets.append((*_nodes(case, layout), bets))
        with mock.patch.object(planner, "stakes", staking):
            return placed(replace(parts, batches=dealing), past, layout, bases, planner)

    def folding(rest, count, least, rng):
        # The product skips pairs that are too rare to matter. The reference gets them all.
        with mock.patch.object(vi_lcb, "folds", folds):
            dealt = list(folds(rest, count, 0, rng))
        taken = (*_columns(rest)[:4], 0 * rest.counts, -rest.counts)
        first = case.count(*map(np.append, case.rows.values(), taken), None)
        seen.folds = [first, *(_data(case, fold) for fold in dealt)]
        return (kept for fold in dealt for kept in folds(fold, 1, least, rng))

    def shuffling(data, shuffled=replay._shuffled):
        for rows in shuffled(data):
            names = ("step", "state", "action", "reward", "next_state")
            seen.shuffled += zip(*(rows[name].tolist() for name in names), strict=True)
            yield rows

    with (
        mock.patch.object(replay, "_shuffled", shuffling),
        mock.patch.object(holdout, "_at_random", dividing),
        mock.patch.object(joint, "_placed", placing),
        mock.patch.object(vi_lcb, "folds", folding),
    ):
        yield seen


def _nodes(case, layout):
    """The product's nodes under the reference's names, and the states that it gives nodes."""
    (S, A), task = case.setting.allowed.shape, layout._data
    states = [task.state_space[s] for s in layout.listed.tolist()]
    actions = [*task.action_space[: layout._logged], A]
    nodes = []
    for key, state in zip(layout.keys.tolist(), layout.states.tolist(), strict=True):
        chain, cell = divmod(state, layout.n_states // len(layout.signs))
        step, rank = divmod(cell - 1, len(states) + 1)
        pair = (step, states[rank], actions[key % len(actions)]) if cell else (0, S, 0)
        nodes.append((chain, *pair))
    return nodes, {*states, S}


def _columns(counted):
    return counted.states, counted.actions, counted.rewards, counted.next_states, counted.steps


def _data(case, counted):
    """Where acting as logged is an action, the product lists each row under it too."""
    counted = counted.select(counted.actions < case.kind.actions)
    return case.count(*_columns(counted), counted.counts, counted.starts)
