"""What the proof needs of cuts, weights and stakes: none may know a later row."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

import drqi
from drqi.confidence import lengths
from drqi.confidence.bets import Planner
from drqi.learn.bounds import joint
from drqi.simulate.sound import SoundLog

UNIT = {"gamma": 0.8, "reward_range": (0, 1)}


@given(st.floats(0, np.log(2**53 / lengths.WINDOW)))
def test_a_window_holds_two_plans_and_all_lengths_a_hundred(ln_rows):
    least = int(np.exp(ln_rows))
    first, last = lengths.plan_for(least), lengths.plan_for(int(lengths.WINDOW * least))
    assert 0 <= first <= last <= first + 1
    assert last < 1 / lengths.ANY_STOP


@given(st.integers(0, 10**6), st.floats(0, 2))
def test_the_weights_of_all_plans_add_up_to_at_most_one(seed, noise):
    # The worst case: each plan's rows foretell about that plan's length.
    errors = np.random.default_rng(seed).normal(0, noise, 100)
    foretold = [lengths.length(plan) * np.exp(error) for plan, error in enumerate(errors)]
    weights = [lengths.weight(foretold[: plan + 1]) for plan in range(100)]
    assert 0 < min(weights) <= max(weights) <= 0.5
    assert sum(weights) <= 1 + 1e-12


def episodes(sizes, ends=True):
    steps = np.concatenate([np.arange(size) for size in sizes])
    is_last = np.append(steps[1:] == 0, True)
    ended = is_last & np.repeat(np.broadcast_to(ends, len(sizes)), sizes)
    ids = np.repeat(np.arange(len(sizes)), sizes)
    return SoundLog(
        0 * ids,
        0 * ids,
        ids % 2,
        0 * ids,
        terminated=ended,
        truncated=is_last & ~ended,
        episodes=ids,
    )


def weight_of(log, **more):
    fit = drqi.fit(log, **UNIT, **more)
    return np.exp(-fit.ledger[0].ln_events), any("of the episodes" in s for s in fit.assumptions)


def test_a_length_that_its_first_episodes_do_not_foretell_costs_more():
    assert weight_of(episodes([10] * 100)) == (pytest.approx(0.5), True)
    assert weight_of(episodes([2] * 95 + [162] * 5))[0] < 0.05
    assert weight_of(episodes([10] * 100), stopping="any") == (pytest.approx(0.01), False)


@pytest.mark.parametrize(
    "log",
    [
        episodes([2] * 24 + [190] * 5),
        episodes([2] * 95 + [162] * 5, ends=False),
        episodes([2] * 95 + [162] * 5 + [7], ends=np.arange(101) < 100),
    ],
    ids=["few episodes", "none ends", "the last is cut short"],
)
def test_other_logs_assume_that_the_number_of_rows_was_settled(log):
    assert weight_of(log) == (pytest.approx(0.5), False)


def test_any_stopping_rule_is_refused_where_nothing_covers_it():
    log = drqi.Log([0] * 50, [0] * 50, [1] * 50, [0] * 50, terminated=[1] * 50)
    for more in ({"sampling": "independent"}, {"method": "vi-lcb"}):
        with pytest.raises(drqi.InputError, match="stopping"):
            drqi.fit(log, stopping="any", **UNIT, **more)


def walk(shared, rows, seed):
    """After the first `shared` rows, other outcomes, and states and an action of their own."""
    draws, later = np.random.default_rng(0).random((rows, 4)), np.random.default_rng(seed)
    draws[shared:] = later.random((rows - shared, 4))
    is_late = np.arange(rows) >= shared
    reached = (draws[:, 0] * (4 + seed * is_late)).astype(int) - seed * is_late
    actions = (draws[:, 1] * (2 + seed * is_late)).astype(int) - seed * is_late
    ended = draws[:, 2] < 0.2
    ended[-1] = False
    states = np.where(np.roll(ended, 1), 0, np.roll(reached, 1)) * (np.arange(rows) > 0)
    ids = np.cumsum(np.roll(ended, 1))
    return SoundLog(states, actions, draws[:, 3].round(1), reached, terminated=ended, episodes=ids)


POLICY = {state: {0: 0.3, 1: 0.7} for state in range(-2, 4)}
CALLS = {
    "learned": lambda log: drqi.fit(log, **UNIT),
    "deferring": lambda log: drqi.fit(log, fallback="logged", assume="behaviour", **UNIT),
    "horizon": lambda log: drqi.fit(log, horizon=3, **UNIT),
    "gain": lambda log: drqi.certify(
        log, POLICY, baseline=dict.fromkeys(POLICY, 1), learned_here=False, **UNIT
    ),
}


def stakes_until(row, log, call, monkeypatch):
    """Those on nodes with a past, in all batches that begin by that row, in order of size."""
    seen, stakes = [], Planner.stakes

    def recording(self, past, bets, progress):
        found = stakes(self, past, bets, progress)
        # The plan is for 1,000 rows, of which `sure` says how many are left of the first 825.
        planned = 1000 / (progress.past + progress.sure) * 10 ** (-1 / 12)
        if progress.past * planned <= row:
            seen.append(np.sort(found[found > 0]))
        return found

    with monkeypatch.context() as patch:
        patch.setattr(Planner, "stakes", recording)
        call(log)
    return np.concatenate(seen)


@pytest.mark.parametrize("name", CALLS)
def test_later_rows_labels_and_lengths_change_no_stake(name, monkeypatch):
    logs = walk(700, 900, seed=1), walk(700, 1150, seed=2)
    first, second = (stakes_until(700, log, CALLS[name], monkeypatch) for log in logs)
    assert len(first) > 10
    assert first == pytest.approx(second, rel=1e-9)


def test_a_planner_that_sees_its_own_batch_is_noticed(monkeypatch):
    placed = joint._placed

    def peeking(parts, past, layout, *rest):
        return placed(parts, layout.outcomes(parts.later), layout, *rest)

    monkeypatch.setattr(joint, "_placed", peeking)
    logs = walk(700, 900, seed=1), walk(700, 1150, seed=2)
    first, second = (stakes_until(700, log, CALLS["learned"], monkeypatch) for log in logs)
    assert first != pytest.approx(second, rel=1e-3)


def test_the_betting_ends_at_the_limit_of_tickets(monkeypatch):
    log, bounds = walk(4000, 4000, seed=0), []
    monkeypatch.setattr(joint, "_USUAL_TICKETS", 0)  # The fewest batches, so that some fit.
    for limit in (10**6, 400, 5):  # The whole log has over 400 tickets.
        monkeypatch.setattr(joint, "MAX_TICKETS", limit)
        bounds.append(drqi.fit(log, **UNIT).lower_bound)
    assert bounds[0] > bounds[1] > bounds[2] > 0


def test_whether_a_learners_action_turns_up_later_does_not_change_its_policy():
    def fitted(last_action):
        actions = ["wait"] * 499 + [last_action]
        log = SoundLog([0] * 500, actions, [1] * 500, [0] * 500, terminated=[1] * 500)
        return drqi.fit(log, method=lambda *_: {0: "jump"}, fallback="logged", **UNIT).policy

    assert fitted("jump").deferred == fitted("wait").deferred == (0,)


def test_the_best_of_several_fits_is_not_judged_on_its_own_lucky_split():
    log = SoundLog([0] * 200, [0, 1] * 100, [0, 1] * 100, [0] * 200, terminated=[1] * 200)
    given = UNIT | {"sampling": "independent"}
    policy = drqi.fit(log, seed=7, **given).policy
    assert drqi.certify(log, policy, **given).settings["seed"] == 7
    assert drqi.certify(log, policy, learned_here=True, **given).settings["seed"] != 7


@pytest.mark.parametrize(("stopping", "events"), [("planned", 4), ("any", 10**6)])
def test_a_gain_pays_for_the_plan_of_a_shorter_log(stopping, events):
    given, longer = UNIT | {"stopping": stopping}, walk(2200, 2200, seed=0)
    policy = drqi.fit(longer.beginning(1000, None), **given).policy
    found = drqi.certify(longer, policy, baseline=dict.fromkeys(policy, "never"), **given)
    held_out, *_, gain = (np.exp(entry.ln_events) for entry in found.ledger)
    # The baseline uses no logged pair, which takes 2 x 3 events to say.
    assert (held_out, gain) == pytest.approx((events, 6 * events))
