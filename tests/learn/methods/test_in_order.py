"""The methods that take the rows in order: Q-learning, and two-fold subsampling."""

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv
from scipy import stats
from tests.crosscheck.twins import quick
from tests.depth import IS_DEEP
from tests.learn.methods.logs import actions, values

import drqi
from drqi.confidence import penalties
from drqi.fast import lcb
from drqi.learn.methods import replay
from drqi.simulate.sound import SoundLog

DELTA, TRIALS = 0.05, 100 if IS_DEEP else 6
# Failing this often has probability under 0.001 for a method that keeps its promise.
TOO_OFTEN = stats.binom.isf(0.001, TRIALS, DELTA) + 1
# Two states, in which all but the first action are equally good. A row pays -1 or 2.
LUCK, ENDING, GAMMA = np.array([[0.4, 0.6, 0.6, 0.6], [0.5, 0.8, 0.8, 0.8]]), 0.2, 0.5
MEANS = 3 * LUCK - 1
KNOWN = {"gamma": GAMMA, "reward_range": (-1, 2), "delta": DELTA}
BY_STEP = {"horizon": 2, "stationary": False}
Q, SUBSAMPLED = {"method": "lcb-q"}, {"method": "vi-lcb-bernstein", "split": True}
CASES = {
    "discounted": (Q, 2000, 4),
    "episodes longer than the horizon": (Q | {"horizon": 2, "start": 0}, 2000, 4),
    "episodes cut before the horizon": (Q | {"horizon": 3, "states": 2, "actions": 4}, 4000, 2),
    "by step": (Q | BY_STEP, 6000, 2),
    "declared rewards": (Q | BY_STEP | {"rewards": MEANS}, 6000, 2),
    "subsampled by step": (SUBSAMPLED | BY_STEP | {"start": 0}, 60_000, 2),
    "subsampled, stationary": (SUBSAMPLED | {"horizon": 2}, 40_000, 4),
}


def played(rng, episodes, longest):
    """The collector remembers: after a reward it mostly repeats its action."""
    episode, state = np.arange(episodes), rng.integers(2, size=episodes)
    action, repeats, steps = np.zeros(episodes, int), np.zeros(episodes, bool), []
    for step in range(longest):
        size = len(episode)
        action = np.where(repeats, action, rng.integers(4, size=size))
        won, ended = rng.random(size) < LUCK[state, action], rng.random(size) < ENDING
        reached, cut = rng.integers(2, size=size), ~ended & (step == longest - 1)
        steps.append((episode, state, action, 3.0 * won - 1, reached, ended, cut))
        repeats = won & (rng.random(size) < 0.8)
        episode, state, action, repeats = (x[~ended] for x in (episode, reached, action, repeats))
    columns = [np.concatenate(column) for column in zip(*steps, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    names = ("episode", "state", "action", "reward", "next_state", "terminated", "truncated")
    return {name: column[order] for name, column in zip(names, columns, strict=True)}


def log_of(table):
    """The checks are left out, so that they cannot withhold a wrong bound."""
    moves = (table[name] for name in ("state", "action", "reward", "next_state"))
    return SoundLog(*moves, terminated=table["terminated"], truncated=table["truncated"])


def worth(policy):
    """By step and state."""
    paid, going = MEANS[[0, 1], np.atleast_2d(policy)], GAMMA * (1 - ENDING)
    if policy.ndim == 1:
        return paid + going * paid.mean() / (1 - going)
    for step in reversed(range(len(paid) - 1)):
        paid[step] += going * paid[step + 1].mean()
    return paid


def overestimates(options, episodes, longest):
    """How often the bound, or the value of any state at any step, exceeds the truth."""
    rng, wrong = np.random.default_rng(0), 0
    for _ in range(TRIALS):
        result = drqi.fit(log_of(played(rng, episodes, longest)), **KNOWN | options)
        truth = worth(actions(result))
        start = truth[0, 0] if "start" in options else truth[0].mean()
        assert result.lower_bound > -1.2, "a claim near the floor would pass for nothing"
        wrong += result.lower_bound > start or (values(result) > truth + 1e-12).any()
    return wrong


each_case = pytest.mark.parametrize("name", quick(CASES, "episodes longer than the horizon"))


@each_case
def test_the_bound_stays_below_the_truth(name):
    assert overestimates(*CASES[name]) < TOO_OFTEN


@each_case
def test_a_penalty_that_is_too_small_fails_the_same_check(name, monkeypatch):
    function = "episodic_bernstein" if "subsampled" in name else "q_learning"
    proved = getattr(penalties, function)
    share = 0.001 if "subsampled" in name or name == "declared rewards" else 0.05
    monkeypatch.setattr(penalties, function, lambda *a, **k: share * proved(*a, **k))
    assert overestimates(*CASES[name]) >= TOO_OFTEN


def excess_without_noise(seed):
    """How far a value lies above its policy's, where each pair has one outcome and no penalty."""
    rng = np.random.default_rng(seed)
    reached, ends = rng.integers(4, size=(4, 2)), rng.random((4, 2)) < 0.3
    paid, horizon = rng.uniform(-1, 2, (4, 2)), [None, 2, 4][seed % 3]
    pairs = rng.integers(4, size=400), rng.integers(2, size=400)
    log = SoundLog(*pairs, paid[pairs], reached[pairs], terminated=ends[pairs])
    result = drqi.fit(log, horizon=horizon, penalty_constant=0, **KNOWN, **Q)
    truth = [np.zeros(4)]
    for rule in actions(result)[::-1] if horizon else [actions(result)] * 60:
        taken = np.arange(4), rule
        truth.insert(0, paid[taken] + GAMMA * ~ends[taken] * truth[0][reached[taken]])
    return (values(result) - (truth[:-1] if horizon else truth[0])).max()


def test_without_noise_q_learning_never_overestimates():
    assert -0.01 < max(map(excess_without_noise, range(9))) < 1e-12


@pytest.mark.parametrize(
    "misread",
    [
        lambda moves, gamma: (moves, 1.0),
        lambda moves, gamma: ((*moves[:3], np.maximum(moves[3], 0)), gamma),
    ],
    ids=["no discount", "no endings"],
)
def test_a_wrong_target_overestimates_even_without_noise(misread, monkeypatch):
    def wrong(moves, gains, rates, gamma, *rest, right=lcb.q_learning):
        moves, gamma = misread(moves, gamma)
        right(moves, gains, rates, gamma, *rest)

    monkeypatch.setattr(lcb, "q_learning", wrong)
    assert max(map(excess_without_noise, range(9))) > 0.01


def coins(size, **more):
    """One-step episodes that are worth 1/2, with the wins first."""
    zeros = np.zeros(size, int)
    return SoundLog(zeros, zeros, np.arange(size) < size // 2, zeros, terminated=zeros + 1, **more)


def test_independent_rows_may_be_sorted(monkeypatch):
    options = Q | {"gamma": 0, "reward_range": (0, 1), "sampling": "independent", "seed": 0}
    assert 0.3 < drqi.fit(coins(4000), **options).lower_bound < 0.5
    monkeypatch.setattr(replay, "_shuffled", replay._as_logged)
    assert drqi.fit(coins(4000), **options).lower_bound > 0.5


def test_the_checks_withhold_the_bound_of_a_sorted_log():
    with pytest.warns(UserWarning, match="refuted"):
        result = drqi.fit(drqi.Log.of(coins(4000)), gamma=0, reward_range=(0, 1), **Q)
    assert result.lower_bound is None


def test_later_rows_never_change_what_q_learning_has_learned():
    table = played(np.random.default_rng(1), 500, 4)
    # The later episodes are in states of their own, which were not known before.
    more = {name: np.tile(column, 2) for name, column in table.items()}
    for name in ("state", "next_state"):
        more[name][len(table[name]) :] += 2
    short, long = (values(drqi.fit(log_of(each), **KNOWN, **Q)) for each in (table, more))
    assert (short > -2).all()
    assert (long[:2] == short).all()
    assert (long[2:] < short).all()


@pytest.mark.parametrize("options", [Q, SUBSAMPLED | {"penalty_constant": 0}], ids=str)
def test_a_streamed_file_gives_the_same_values(options, tmp_path, monkeypatch):
    table = played(np.random.default_rng(2), 4000, 4)
    table["action"] //= 3
    expected = values(drqi.fit(log_of(table), horizon=2, **KNOWN, **options))
    labelled = table | {name: np.array(["z", "a"])[table[name]] for name in ("state", "next_state")}
    csv.write_csv(pa.table(labelled), tmp_path / "log.csv")
    monkeypatch.setattr("drqi.core.rows.BATCH_ROWS", 3000)
    streamed = drqi.scan_log(tmp_path / "log.csv")
    found = drqi.fit(streamed, horizon=2, states=["z", "a"], **KNOWN, **options)
    assert expected.min() > -1
    assert values(found) == pytest.approx(expected)


def test_the_earlier_half_only_says_how_many_rows_to_keep():
    # 2000 - 10 sqrt(2000 log 20) is 1225.9, and of the first 1225 later rows 1000 are wins.
    paid, zeros = np.repeat([0.3, 1, 0], [2000, 1000, 1000]), np.zeros(4000, int)
    log = drqi.Log(zeros, zeros, paid, zeros, terminated=zeros + 1)
    options = {"gamma": 1, "horizon": 1, "reward_range": (0, 1), "penalty_constant": 0}
    for method in (SUBSAMPLED, {"method": "drvi-lcb", "split": True, "sigma": 0}):
        assert drqi.fit(log, **options, **method).values[0][0] == pytest.approx(1000 / 1225)


@pytest.mark.parametrize("later", [1224, 1225])
def test_one_row_too_few_in_the_later_half_leaves_no_bound(later):
    taken, zeros = np.arange(4000) >= 2000 + later, np.zeros(4000, int)
    log = SoundLog(zeros, 1 * taken, zeros + 1, zeros, terminated=zeros + 1)
    result = drqi.fit(log, gamma=1, horizon=1, reward_range=(0, 1), **SUBSAMPLED)
    is_short = later == 1224
    assert (result.lower_bound is None) == is_short
    assert any("far fewer rows" in sentence for sentence in result.assumptions) == is_short


def test_a_pair_that_is_not_allowed_may_fall_short():
    retired, zeros = np.arange(4000) < 2000, np.zeros(4000, int)
    log = SoundLog(zeros, 1 * retired, zeros + 1, zeros, terminated=zeros + 1)
    options = {"gamma": 1, "horizon": 1, "reward_range": (0, 1)} | SUBSAMPLED
    assert drqi.fit(log, **options).lower_bound is None
    assert drqi.fit(log, allowed={0: [0]}, **options).lower_bound == 0


@pytest.mark.parametrize(
    ("options", "counts", "reason"),
    [
        (Q | {"penalty_constant": 2}, None, "is not 1"),
        (Q, [5, 5], "lost the order"),
        (SUBSAMPLED, [5, 5], "lost the order"),
        (SUBSAMPLED | {"split": False}, None, "With split=True"),
    ],
    ids=str,
)
def test_no_bound_without_a_proof(options, counts, reason):
    result = drqi.fit(coins(2, counts=counts), horizon=2, **KNOWN, **options)
    assert result.lower_bound is None
    assert any(reason in sentence for sentence in result.assumptions)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (Q | {"iterations": 3}, "one pass"),
        (Q | {"gamma": 1, "return_range": (0, 9)}, "needs a horizon"),
        (Q, "one by one"),
        (SUBSAMPLED | {"horizon": 2}, "one by one"),
        (SUBSAMPLED, "leave out split"),
        ({"method": "drvi-lcb", "sigma": 0.1, "split": True}, "leave out split"),
    ],
    ids=str,
)
def test_refusals(options, message):
    with pytest.raises(drqi.InputError, match=message):
        drqi.fit(coins(2, counts=[10**12, 1]), **KNOWN | options)
