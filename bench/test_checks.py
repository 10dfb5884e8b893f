"""What the checks of assumptions add to a fit of 1,000,000 rows, as a ratio in one run."""

import time
from statistics import median
from unittest import mock

import pytest

import drqi
from drqi.io import sepsis
from drqi.learn.checks.examination import Examination
from drqi.simulate.worlds import paper_behaviour

ROUNDS = 9


def lake():
    mdp = drqi.from_gymnasium("FrozenLake-v1", gamma=0.99)
    return mdp, paper_behaviour(mdp, drqi.solve(mdp).policy)


@pytest.mark.parametrize(
    "world", [lake, lambda: sepsis.load(0.99)], ids=["FrozenLake", "ICU-Sepsis"]
)
def test_the_checks_add_at_most_half(world, benchmark):
    mdp, behaviour = world()
    log = drqi.sample(mdp, 1_000_000, policy=behaviour, max_steps=100)

    def seconds():
        start = time.process_time()
        assert drqi.fit(log, gamma=0.99, reward_range=(0, 1)).lower_bound > 0.5
        return time.process_time() - start

    def ratio():
        with mock.patch.object(Examination, "checks", return_value=[]):
            unchecked = seconds()
        return seconds() / unchecked

    ratio()
    added = benchmark.pedantic(lambda: median(ratio() for _ in range(ROUNDS)) - 1, rounds=1)
    benchmark.extra_info["added"] = added
    print(f"\nthe checks add {added:.0%}")
    assert added <= 0.5
