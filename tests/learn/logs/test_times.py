"""A time gives the order in which the rows were made, or a question; never another order.

Each row's reward is its true place, so the order that was read shows in the rewards.
"""

from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import example, given, settings, strategies as st

import drqi
from drqi.core import rows as row_batches
from drqi.core.rows import joined
from drqi.io.tables import database

MAPPED = {"columns": {"time": "when"}}
SINGLE = {"endings": "terminated"}


def walks(size=120, seed=0):
    """Episodes one after the other, whose ids say nothing of their order."""
    rng = np.random.default_rng(seed)
    ended = np.append(rng.random(size - 1) < 0.25, True)
    episode, states = np.cumsum(ended) - ended, rng.integers(5, size=size + 1)
    table = {"episode": rng.permutation(size)[episode], "state": states[:-1], "action": 0}
    table |= {"reward": np.arange(size), "next_state": states[1:], "terminated": ended}
    return pd.DataFrame(table).assign(step=lambda steps: steps.groupby("episode").cumcount())


STEPS = walks().drop(columns="step")
VISITS = STEPS[["state", "action", "reward"]]
MOMENTS = pd.Series(pd.date_range("2023-12-20 22:00", periods=len(STEPS), freq="431min"))
UTC = MOMENTS.dt.tz_localize("UTC")


def shuffled(table):
    return table.sample(frac=1, random_state=0)


def read(source, **reading):
    """The rewards in the order of the log, and its questions."""
    log = drqi.read_log(source, **reading)
    return joined(log.batches())["reward"].tolist(), [q.message for q in log.meaning.questions]


def is_in_order(source, **reading):
    order, questions = read(source, **reading)
    return (order, questions) == (sorted(order), [])


def asked(source, **reading):
    try:
        return " ".join(read(source, **reading)[1])
    except drqi.InputError as error:
        return str(error)


SPELLINGS = {
    "typed": MOMENTS,
    "typed with a zone": UTC.dt.tz_convert("Asia/Kolkata"),
    "ISO": MOMENTS.astype(str),
    "ISO with Z": MOMENTS.dt.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
    "two zones": [str(t.tz_convert(f"Etc/GMT{at % 2 * 20 - 10:+}")) for at, t in enumerate(UTC)],
    "the word UTC": MOMENTS.dt.strftime("%Y-%m-%d %H:%M:%S UTC"),
    "day first": MOMENTS.dt.strftime("%d/%m/%Y %H:%M"),
    "month first": [f"{t.month}/{t.day}/{t.year} {t:%I:%M %p}" for t in MOMENTS],
    "years of two digits": [f"{t.month}/{t.day}/{t:%y %H:%M}" for t in MOMENTS],
    "whole hours": MOMENTS.dt.strftime("%Y-%m-%d %H"),
    "months": pd.period_range("2004-09", periods=len(STEPS), freq="M").astype(str),
    "full stops": MOMENTS.dt.strftime("%d.%m.%Y %H:%M:%S"),
    "names of months": MOMENTS.dt.strftime("%d-%b-%Y %H:%M"),
    "compact ISO": MOMENTS.dt.strftime("%Y%m%dT%H%M%SZ"),
    "as in mail": MOMENTS.dt.strftime("%a, %d %b %Y %H:%M:%S GMT"),
    "days as numbers": pd.date_range("2023-12-20", periods=120).strftime("%Y%m%d").astype(int),
    "Unix seconds": 1718107200 + 7 * np.arange(len(STEPS)),
    "Unix nanoseconds": 1718107200 * 10**9 + np.arange(len(STEPS)),
    "fractions": 2.5 * np.arange(len(STEPS)) - 20,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_times_as_people_write_them_order_a_shuffled_file(spelling, tmp_path):
    table = shuffled(STEPS.assign(time=SPELLINGS[spelling]))
    table.to_csv(tmp_path / "log.csv", index=False)
    assert is_in_order(table)
    assert is_in_order(tmp_path / "log.csv")
    assert not is_in_order(table, columns={"time": []})


@pytest.mark.parametrize("name", ["log.xlsx", "log.feather", "log.json"])
def test_times_in_typed_files(name, tmp_path):
    table, path = shuffled(STEPS.assign(time=MOMENTS)).reset_index(drop=True), tmp_path / name
    writers = {".xlsx": table.to_excel, ".feather": table.to_feather}
    writers.get(path.suffix, partial(table.to_json, orient="records", date_format="iso"))(path)
    assert is_in_order(path)


@pytest.mark.parametrize("lacking", ["episode", "next_state", "episode next_state"])
@pytest.mark.parametrize("name", ["when", "Timestamp"])
def test_a_time_is_enough(name, lacking):
    table = shuffled(STEPS.assign(**{name: MOMENTS}).drop(columns=lacking.split()))
    assert is_in_order(table, **(MAPPED if name == "when" else {}))


def test_a_stream_gives_the_clean_files_bound(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(database, "BATCH_ROWS", 50)
    clean = STEPS.assign(reward=STEPS.state // 4)
    timed = clean.assign(date=MOMENTS.dt.strftime("%d/%m/%Y"), hour=MOMENTS.dt.strftime("%H:%M"))
    shuffled(timed).to_csv(tmp_path / "log.csv", index=False)
    log = drqi.scan_log(tmp_path / "log.csv", columns={"time": ["date", "hour"]})
    logs = (log, drqi.read_log(clean.drop(columns="episode")))
    bounds = {drqi.fit(each, gamma=0.5, reward_range=(0, 1)).lower_bound for each in logs}
    assert len(bounds) == 1
    assert bounds.pop() > 0
    assert "time from 'date'" in cli("inspect", tmp_path / "log.csv")[1]


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (["01/02/2024", "02/01/2024", "03/01/2024"], "is ambiguous"),
        (["13/02/2024", "02/14/2024", "03/01/2024"], "has the month first, but '13/02/2024'"),
        (["2024-06-11 12:00", "2024-06-11 12:30Z", "2024-06-11 13:00"], "a time with a zone here"),
        (["2024-06-11", "45455", "2024-06-13"], "index 1: when '45455' is neither"),
        (["2024-06-11", "2024-02-30", "2024-06-13"], "index 1: when '2024-02-30' is neither"),
        (["24-06-30", "24-07-01", "24-07-02"], "if the year comes first"),
        (["24.06.30", "24.07.01", "24.07.02"], "if the year comes first"),
        (["2024-06-11 12-15", "2024-06-11 13-00", "2024-06-11 13-05"], "that drqi reads"),
        (["2024-11-01 08:00", "2024-12-01 08:00", "13/01/2024 08:00"], "has swapped the day"),
        ([1718107200, 0, 1718107202], "as if a time were missing"),
        (["23:58", "23:59", "00:01"], "has no date"),
        (["2024-06-11 12:00 CST"] * 3, "offset"),
        (["day 9", "day 10", "day 11"], "neither a number nor a date"),
        (["2024-06-11", None, "2024-06-13"], "index 1: when has no value"),
        (np.array(["2024-06-11", "NaT", "2024-06-13"], "M8[s]"), "index 1: when has no value"),
        (pa.array([1.0, np.nan, 2.0]), "index 1: when"),
        ([1718107200, 1718107201000, 1718107202], "mixed seconds with smaller units"),
    ],
)
def test_times_without_one_order_are_refused(times, cause):
    table = {"state": [0] * 3, "action": [0] * 3, "reward": [0, 1, 2], "when": times}
    with pytest.raises(drqi.InputError, match=cause):
        drqi.read_log(table, **MAPPED, **SINGLE)


def test_day_and_month_need_not_be_told_apart_if_the_order_is_the_same():
    table = VISITS[:12].assign(time=[f"{day}/6/2024" for day in range(1, 13)])
    assert is_in_order(shuffled(table), **SINGLE)
    table.loc[11, "time"] = "1/7/2024"
    assert "is ambiguous" in asked(table, **SINGLE)
    assert is_in_order(table, columns={"time": []}, **SINGLE)


@pytest.mark.parametrize("lacking", ["", "episode", "next_state", "episode next_state"])
def test_ties_keep_the_order_of_a_file_in_order_and_else_are_asked_about(lacking):
    table = STEPS.assign(when=STEPS.index // 2).drop(columns=lacking.split())
    assert not asked(table, **MAPPED)
    assert "nothing says which came first" in asked(table[::-1], **MAPPED)


def test_steps_settle_ties_but_must_not_contradict_the_time():
    steps = walks().assign(when=lambda table: table.groupby("episode").reward.transform("min"))
    assert is_in_order(shuffled(steps), **MAPPED)
    assert "goes back at the next step" in asked(steps.assign(when=-steps.reward), **MAPPED)


def test_a_file_that_is_sorted_by_outcome_breaks_no_tie():
    table = pd.DataFrame({"state": 0, "action": 0, "reward": np.arange(2000) % 2})
    table = table.assign(when=table.index // 2).sort_values("reward")
    rewards, questions = read(table, **MAPPED, **SINGLE)
    assert not questions
    assert 0.45 < np.mean(rewards[::2]) < 0.55
    assert "the same for 500 rows" in asked(
        table.assign(when=table.when // 250), **MAPPED, **SINGLE
    )


def test_days_do_not_order_the_episodes_within_them():
    table = VISITS.assign(
        episode=np.random.default_rng(0).permutation(120), when=VISITS.index // 40
    )
    assert is_in_order(table, **MAPPED, **SINGLE)
    assert is_in_order(shuffled(table.assign(episode=table.index)), **MAPPED, **SINGLE)
    assert "the same for 40 episodes" in asked(shuffled(table), **MAPPED, **SINGLE)
    one_day = drqi.read_log(table.assign(when=0), **MAPPED, **SINGLE)
    assert one_day.meaning.as_written is not None


def test_the_hour_that_comes_twice():
    local = pd.date_range("2024-10-27 00:00", periods=120, freq="61s", tz="UTC")
    local = local.tz_convert("Europe/Berlin")
    bare = STEPS.drop(columns=["episode", "next_state"])
    assert is_in_order(shuffled(bare.assign(time=local.astype(str))))
    assert "summer time" in asked(bare.assign(time=local.tz_localize(None)))
    assert "summer time" in asked(VISITS.assign(time=local.tz_localize(None)), **SINGLE)
    for table in (STEPS, STEPS.drop(columns="episode")):
        assert "summer time" in asked(table.assign(time=local.tz_localize(None)))


def test_episodes_that_overlap_are_not_woven_together():
    steps = walks()
    steps["time"] = 1718107200 + 1000 * steps.step + np.cumsum(steps.step == 0)
    table = steps.sort_values(["episode", "step"]).drop(columns=["episode", "step"])
    assert is_in_order(table)
    assert "If episodes overlap" in asked(table.drop(columns="next_state"))


def test_a_duration_orders_nothing():
    durations = np.random.default_rng(0).exponential(size=len(STEPS))
    numbered = STEPS.assign(episode=np.cumsum(STEPS.terminated) - STEPS.terminated, time=durations)
    assert is_in_order(numbered)
    assert is_in_order(numbered.drop(columns="episode"))
    assert "If it is a duration" in asked(VISITS.assign(time=durations), **SINGLE)
    assert is_in_order(VISITS.assign(time=durations), columns={"time": []}, **SINGLE)
    elapsed = numbered.assign(when=numbered.groupby("episode").time.cumsum()).drop(columns="time")
    assert is_in_order(shuffled(elapsed), **MAPPED)
    assert is_in_order(elapsed.sort_values("when"), **MAPPED)


@settings(max_examples=3 * settings().max_examples)
@given(
    st.integers(0, 2**32),
    st.sets(st.sampled_from(["episode", "step", "next_state"])),
    st.sampled_from(["when", "time"]),
    st.sampled_from([0, 0.1, 0.9]),
    st.sampled_from(["shuffled", "reversed", "state", "terminated", "episode", "halves"]),
    st.sampled_from([7, 1000]),
)
@example(299, {"episode", "next_state"}, "time", 0.1, "terminated", 7)
@example(711330, {"episode", "next_state"}, "time", 0.9, "terminated", 1000)
@example(236075, {"episode"}, "time", 0, "terminated", 1000)
@example(100886, {"episode", "step"}, "time", 0.9, "terminated", 1000)
def test_no_row_is_made_to_follow_one_that_it_did_not(seed, lacking, name, ties, disorder, batch):
    rng, steps = np.random.default_rng(seed), walks(seed=seed)
    times = 1718107200 + np.cumsum(rng.random(len(steps)) >= ties)
    keys = {"shuffled": rng.random(120), "reversed": -steps.index, "halves": steps.index < 60}
    table = steps.assign(**{name: times}).drop(columns=list(lacking))
    table = table.iloc[np.argsort(np.asarray((dict(steps) | keys)[disorder]), kind="stable")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(row_batches, "BATCH_ROWS", batch)
        log = drqi.read_log(table, **(MAPPED if name == "when" else {}))
    if log.meaning.questions:
        assert ties
        return
    rows = joined(log.batches())
    places = rows["reward"].astype(int)
    is_single = log.meaning.order != "trajectories"
    assert is_single or (np.diff(places) == 1)[~rows["opens"][1:]].all()
    assert (np.diff(times[places][rows["opens"] | is_single]) >= 0).all()
    assert ties or (np.diff(places) == 1).all()


@pytest.mark.parametrize(
    "times",
    [
        MOMENTS.dt.strftime("%Y年%m月%d日 %H:%M"),
        (MOMENTS - MOMENTS[0]).astype(str),
        [None, *SPELLINGS["Unix seconds"][1:]],
        MOMENTS.dt.strftime("%a %b %d %H:%M:%S %Y"),
        MOMENTS.dt.strftime("%Y-%m-%d %H:%M CEST"),
        ["NA", *MOMENTS[1:].astype(str)],
    ],
    ids=[
        "Chinese",
        "pandas' durations",
        "a blank among Unix times",
        "ctime",
        "zone by letters",
        "first one missing",
    ],
)
def test_dates_that_cannot_be_read_are_not_passed_over(times):
    assert "--column time=" in asked(STEPS.assign(time=times))


@pytest.mark.parametrize("times", [["morning", "evening"], ["0:12", "1:30"], ["may be", "v1.2"]])
def test_a_time_that_is_no_date_is_an_unused_column(times):
    assert not asked(walks().assign(time=times * 60))


@pytest.mark.parametrize("suffix", ["", "csv", "parquet"])
def test_an_index_of_dates_is_the_time(suffix, tmp_path):
    source = table = shuffled(STEPS.drop(columns="next_state").set_index(MOMENTS))
    if suffix:
        getattr(table, f"to_{suffix}")(source := tmp_path / f"log.{suffix}")
    assert is_in_order(source)


def test_an_index_of_numbers_is_no_time(tmp_path):
    VISITS.set_index(-VISITS.index).to_csv(tmp_path / "log.csv")
    assert is_in_order(tmp_path / "log.csv", **SINGLE)


UNMARKED = VISITS.assign(episode=VISITS.index // 10)
DATED = UNMARKED.assign(episode=7 * UNMARKED.episode % 12, date=MOMENTS[UNMARKED.episode].values)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (UNMARKED[::-1], "the newest episode comes first"),
        (UNMARKED[19::-1], "the newest episode comes first"),
        (DATED[::-1], "the newest episode comes first"),
        (shuffled(DATED), "not in the order of time, and nothing says which row"),
        (UNMARKED.assign(time=1718107200 + UNMARKED.index // 2)[::-1], "is the same as at"),
        (shuffled(UNMARKED.assign(erstellt=MOMENTS)), "'erstellt' goes back"),
    ],
)
@pytest.mark.parametrize("gamma", [0, 0.5])
def test_rows_that_only_the_file_orders_must_not_be_reversed(table, cause, gamma):
    with pytest.raises(drqi.InputError, match=cause):
        drqi.fit(drqi.read_log(table), gamma=gamma, reward_range=(0, 120))


def test_the_newest_episode_may_come_first_if_its_rows_are_known_to_go_forward():
    def newest_first(table):
        return table.sort_values("episode", ascending=False, kind="stable")

    assert is_in_order(newest_first(UNMARKED), columns={"step": []})
    assert is_in_order(newest_first(UNMARKED.assign(terminated=UNMARKED.index % 10 == 9)))
    assert is_in_order(newest_first(UNMARKED.assign(time=MOMENTS)))
    assert is_in_order(newest_first(DATED))


@pytest.mark.parametrize("spell", ["run{}-ep{}".format, lambda *parts: parts])
def test_ids_sort_part_by_part(spell):
    ids = [spell(*divmod(at, 12)) for at in range(120)]
    assert is_in_order(shuffled(VISITS.assign(episode=ids)), **SINGLE)


def test_durations_in_a_workbook(tmp_path):
    book, table = openpyxl.Workbook(), shuffled(STEPS.assign(when=MOMENTS - MOMENTS[0]))
    for row in [list(table), *table.itertuples(index=False)]:
        book.active.append(list(row))
    book.save(tmp_path / "log.xlsx")
    assert is_in_order(tmp_path / "log.xlsx", **MAPPED)
