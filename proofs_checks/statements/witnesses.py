"""Models that are built to test the edges of the theorems: a tiny delta, and the mean over logs."""

import math

import numpy as np
from scipy import sparse

import drqi
from drqi.core.mdp import MDP
from drqi.proofs_checks import bounds, measuring
from drqi.proofs_checks.claim import Judgement
from drqi.proofs_checks.judging import Instance, inequality
from drqi.proofs_checks.multinomial import chances, compositions
from drqi.proofs_checks.quantities import concentrability
from drqi.proofs_checks.study import Study
from drqi.proofs_checks.truth import Truth
from drqi.proofs_checks.worlds import World
from drqi.simulate.counts import Table

HUGE_LOG = 10**15
_GREATEST_CONSTANT = 100  # By the paper's definition of O().


def check_first(quick: bool, *, states: int = 1002) -> Judgement:
    """From each first state, one action is worth 1 a step later and the other a little less now.

    All moves are certain, so only the radius of Eq. (9) decides. It is taken at counts 2% above
    their mean, which no log of this size reaches but by a vanishing chance. Delta would underflow.
    """
    first, samples, gamma, ln_inverse = states - 2, 1e16, 0.5, states**2 / 2
    pairs = np.full((states, 2), 0.5 / (states + 1))
    pairs[:first, 0], pairs[first, 0] = 1 / (4 * first), 1 / 4
    radii = np.sqrt(max(states, 2 * (math.log(4 * states) + ln_inverse)) / (1.02 * samples * pairs))
    following = np.vstack((np.tile([first, first + 1], (first, 1)), [[first] * 2, [first + 1] * 2]))
    moves = (np.ones(pairs.size), following.ravel(), np.arange(pairs.size + 1))
    rewards = np.vstack((np.tile([0, 1 - 0.999 * radii[0, 0]], (first, 1)), [[1, 1], [0, 0]]))
    start = (np.arange(states) < first) / first
    mdp = MDP(sparse.csr_array(moves, shape=(pairs.size, states)), rewards, gamma, start=start)
    learned = drqi.solve(mdp, drqi.TV(radii)).policy
    c_star = concentrability(mdp, np.zeros(states), pairs)
    width = max(states**2, 2 * (math.log(4 * states**2) + ln_inverse))
    epsilon = math.sqrt(_GREATEST_CONSTANT * c_star * width / samples) / (1 - gamma) ** 2
    inputs = {"S": states, "A": 2, "gamma": gamma, "log(1/delta)": ln_inverse, "N": samples}
    case = Instance(
        Truth(mdp).loss(np.eye(2)[learned.astype(np.int64)]), epsilon, {**inputs, "C*": c_star}
    )
    return inequality([case], "the loss", "the epsilon that a constant of 100 promises")


def check_expectation(quick: bool) -> Judgement:
    """A worse action that gets a few draws, however large N is, is lucky with a fixed chance."""
    draws, level, samples = 40, 0.5, 1e40
    rows = np.array([[[0, 0.5, 0.5], [0, 0.49, 0.51]], [[0, 1, 0]] * 2, [[0, 0, 1]] * 2])
    mdp = MDP(rows, [[0, 0], [1, 1], [0, 0]], 0.5, start=[1, 0, 0])
    pairs = np.array([[0.2, draws / samples], [0.2, 0.2], [0.2, 0.2]])
    study, losses = Study(Truth(mdp), pairs, delta=level), []
    # The other pairs' radii are already far below the margin of a lucky draw.
    counts, outcomes = (rows * HUGE_LOG).astype(np.int64), compositions(draws, 2)[-draws // 4 :]
    for lucky in outcomes:
        counts[0, 1, 1:] = lucky
        states, actions, reached = logged = np.nonzero(counts)
        table = Table(mdp, 2 * states + actions, mdp.rewards[logged[:2]], reached, counts[logged])
        losses.append(study.truth.loss(study.learn({"method": "tv"}, table.log(), 0).policy))
    exactly_so_many = math.exp(draws * math.log(draws) - draws - math.lgamma(draws + 1))
    expected = (1 - level) * exactly_so_many * float(chances(outcomes, rows[0, 1, 1:]) @ losses)
    bound = bounds.loss_bound("theorem-3", measuring.setting_for(World(mdp, pairs), level), samples)
    inputs = {"N": samples, "delta": level, "success rates": (0.5, 0.49), "mean draws": draws}
    return inequality([Instance(expected, bound, inputs)], "the mean loss", "the bound")
