"""Every kind of joint bound against exact values, under collectors whose logs' lengths mislead."""

from collections import defaultdict

import numpy as np
import pytest
from scipy import stats
from tests.learn.traps import World

import drqi
from drqi.simulate.sound import SoundLog

DELTA, GAMMA = 0.05, 0.6
# State 2 is rare and holds an episode for long, so the lengths of episodes have heavy tails.
MOVES = np.array(
    [
        [[0.3, 0.4, 0.01], [0.4, 0.3, 0.02]],
        [[0.5, 0.2, 0.02], [0.2, 0.5, 0.01]],
        [[0, 0, 0.995], [0, 0, 0.995]],
    ]
)
MEANS = np.array([[0.5, 0.3], [0.35, 0.6], [0.8, 0.8]])
START, UNIFORM = np.array([0.6, 0.4, 0]), np.full((3, 2), 0.5)
POLICY, OTHER = np.eye(2)[[0, 1, 0]], np.eye(2)[[1, 1, 0]]


def simulated(rng, rows=np.inf, episodes=np.inf):
    """Rows (state, action, reward, next state, terminated, episode) of the uniform policy."""
    table, limits, episode, state = [], MOVES.cumsum(axis=2).tolist(), 0, None
    while len(table) < rows and episode < episodes:
        first, choice, luck, move = rng.random(4).tolist()
        state, action = int(first > START[0]) if state is None else state, int(choice < 0.5)
        reached = sum(move > limit for limit in limits[state][action])
        table.append(
            (state, action, luck < MEANS[state, action], reached % 3, reached == 3, episode)
        )
        state, episode = (None, episode + 1) if reached == 3 else (reached, episode)
    return np.array(table)


def luckiest(table, least):
    """Up to where the policy's luck, less the other action's, is greatest. It knows the truth."""
    states, actions, rewards = table.T[:3]
    weights = (states < 2) * (POLICY[states, actions] - 0.3)
    luck = np.cumsum(weights * (rewards - MEANS[states, actions])) / np.sqrt(
        1 + np.arange(len(table))
    )
    return table[: least + int(luck[least - 1 :].argmax())]


COLLECTORS = {
    "heavy tails": lambda rng: (simulated(rng, episodes=200), {}),
    "worst moment": lambda rng: (luckiest(simulated(rng, rows=4200), 3000), {}),
    "any moment": lambda rng: (luckiest(simulated(rng, rows=6000), 600), {"stopping": "any"}),
}


def filled(policy):
    return np.array([np.eye(2)[policy[s]] if s in policy else UNIFORM[s] for s in range(3)])


def learned(world, **more):
    fit = drqi.fit(world.log, **world.arguments, **more)
    return {"learned": world.value(filled(fit.policy)) - fit.lower_bound}


def certified(world, policy, baseline, truths, **more):
    arguments = world.arguments | {"baseline": baseline, "learned_here": False} | more
    found, (value, beaten) = drqi.certify(world.log, policy, **arguments), map(world.value, truths)
    return {
        "lower": value - found.lower_bound,
        "upper": found.upper_bound - value,
        "gain": value - beaten - found.gain_lower_bound,
    }


def with_a_horizon(world):
    world.arguments["horizon"] = 3
    return certified(world, POLICY, OTHER, (POLICY, OTHER))


CALLS = {
    "fit": learned,
    "fit, fallback": lambda world: learned(world, fallback="logged", assume="behaviour"),
    "difference": lambda world: certified(world, POLICY, OTHER, (POLICY, OTHER)),
    "as logged": lambda world: certified(
        world, {0: 0}, "logged", (filled({0: 0}), UNIFORM), fallback="logged", assume="behaviour"
    ),
    "horizon": with_a_horizon,
}
# What each kind of bound is given of delta.
LEVELS = {"learned": DELTA, "lower": DELTA / 4, "upper": DELTA / 12, "gain": DELTA / 2}


def margins_of(n_logs):
    """By kind of bound, a list of arrays: one for each call and collector."""
    found = defaultdict(list)
    for number, (call, collect) in enumerate(
        (a, b) for a in CALLS.values() for b in COLLECTORS.values()
    ):
        each = []
        for seed in range(n_logs):
            table, more = collect(np.random.default_rng([number, seed]))
            log = SoundLog(*table.T[:4], terminated=table[:, 4], episodes=table[:, 5])
            arguments = {"gamma": GAMMA, "reward_range": (0, 1), "delta": DELTA} | more
            each.append(call(World(MOVES, MEANS, START, log, arguments)))
        for kind in each[0]:
            found[kind].append(np.array([margins[kind] for margins in each]))
    return found


def is_within(level, margins):
    return stats.binomtest(int((margins < 0).sum()), len(margins), level, "greater").pvalue > 0.01


def test_each_kind_holds_and_none_would_without_its_margin():
    for kind, groups in margins_of(1).items():
        margins = np.concatenate(groups)
        assert is_within(LEVELS[kind], margins)
        assert not is_within(LEVELS[kind], margins - np.median(margins))


@pytest.mark.deep
def test_each_kind_holds_on_2000_logs_and_none_would_with_half_its_margin():
    verdicts = {}
    for kind, groups in margins_of(134).items():
        margins = np.concatenate(groups)
        halved = np.concatenate([each - np.median(each) / 2 for each in groups])
        print(f"{kind}: {(margins < 0).sum()} of {len(margins)}, halved {(halved < 0).sum()}")
        verdicts[kind] = is_within(LEVELS[kind], margins), is_within(LEVELS[kind], halved)
    assert verdicts == dict.fromkeys(LEVELS, (True, False))
