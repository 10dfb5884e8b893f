"""Nothing depends on where one batch of rows ends and the next begins."""

import numpy as np
import pytest
from tests.learn.logs.worlds import World

import drqi
from drqi.core import rows


def certificate(steps, **arguments):
    names = ("state", "action", "reward", "next_state")
    flags = {name: steps[name] for name in ("terminated", "truncated")}
    log = drqi.Log(*(steps[name] for name in names), episodes=steps.episode, **flags)
    policy = dict.fromkeys(range(3), 0)
    return drqi.certify(log, policy, baseline="logged", learned_here=False, **arguments)


@pytest.mark.parametrize("size", [7, 64])
@pytest.mark.parametrize("task", [{}, {"horizon": 5}, {"start": 0}])
def test_a_certificate_is_the_same_in_small_batches(size, task, monkeypatch):
    rng = np.random.default_rng(1)
    world = World.drawn(rng, 3)
    steps, arguments = world.log(rng, 600, 20, copies=2), world.arguments | task
    whole = certificate(steps, **arguments)
    monkeypatch.setattr(rows, "BATCH_ROWS", size)
    parts = certificate(steps, **arguments)
    assert whole.baseline_upper_bound is not None
    assert (parts.lower_bound, parts.baseline_upper_bound) == pytest.approx(
        (whole.lower_bound, whole.baseline_upper_bound), rel=1e-12
    )


def test_a_return_that_leaves_its_range_across_batches(monkeypatch):
    monkeypatch.setattr(rows, "BATCH_ROWS", 2)
    log = drqi.Log([0] * 5, [0] * 5, [0.25] * 5, [0] * 5, terminated=[0, 0, 0, 0, 1])
    assert drqi.fit(log, gamma=1, return_range=(0, 1.25)).lower_bound < 1.25
    with pytest.raises(drqi.InputError, match="index 4"):
        drqi.fit(log, gamma=1, return_range=(0, 1.2))
