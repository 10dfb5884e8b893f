import json

import pytest

from drqi.io.tables import database

LOG = """Ward study

episode,step,ward,action,reward,next_state,terminated,truncated,nurse
1,0,a,wait,0,b,0,0,x
1,1,b,wait,1,home,1,0,x

2,0,a,wait,0,b,0,0,x
2,1,a,treat,-1,b,0,0,x
2,3,b,wait,0,lost,0,1,x
3,0,b,wait,1,home,1,0,x
3,1,a,wait,0,b,0,0,x
"""


@pytest.fixture
def inspect(cli, tmp_path):
    def run(text, *options):
        (tmp_path / "log.csv").write_text(text)
        return cli("inspect", tmp_path / "log.csv", *options)

    return run


@pytest.mark.parametrize("batch", [1, 2, 100])
def test_the_report(batch, inspect, monkeypatch):
    monkeypatch.setattr(database, "BATCH_ROWS", batch)
    status, out, _ = inspect(LOG, "--column", "state=ward", "--json")
    report = json.loads(out)
    assert (status, report["transitions"], report["states"], report["actions"]) == (0, 7, 4, 2)
    assert report["unused_columns"] == ["nurse"]
    coverage = report["coverage"]
    assert (coverage["visited_pairs"], coverage["pairs"]) == (3, 4)
    assert coverage["least_visited"][0] == {"state": "a", "action": "treat", "visits": 1}
    assert coverage["dead_ends"] == {"count": 1, "examples": ["lost"]}
    assert report["episodes"] == {
        "count": 3,
        "terminated": 1,
        "truncated": 1,
        "unmarked": 1,
        "unmarked_are": "truncated",
        "first_step": 0,
        "length": {"min": 2, "mean": 7 / 3, "max": 3},
        "start_states": 2,
    }
    found = {
        s["kind"]: [(e["row"], e["place"]) for e in s["examples"]] for s in report["suspicious"]
    }
    assert found == {
        "jump": [(3, "line 7")],
        "step-gap": [(4, "line 8")],
        "continues-after-end": [(6, "line 10")],
    }


def test_the_text_names_both_rows_and_cannot_steer_the_terminal(inspect):
    status, out, err = inspect(LOG.replace("lost", "\x1b[2J"), "--column", "state=ward")
    assert status == 0
    assert "line 7: its next state is 'b', but line 8 is in state 'a'" in out
    assert "\x1b" not in out + err
    assert "\\x1b[2J" in out


@pytest.mark.parametrize(
    ("moves", "order", "jumps"),
    [("01 12 20 " * 20 + "01 20 01", "trajectories", [1]), ("01 01 01 01", "unlinked", [])],
)
def test_jumps_are_suspicious_only_where_they_are_the_exception(moves, order, jumps, inspect):
    rows = [f"{state},0,0,{reached}" for state, reached in moves.split()]
    report = json.loads(inspect("\n".join(["state,action,reward,next_state", *rows]), "--json")[1])
    assert (report["order"], report["episodes"]) == (order, None)
    assert [found["count"] for found in report["suspicious"]] == jumps


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "has no column 'state'"),
        ((), "(--column state=NAME)"),
        (("--column", "ward"), "takes PART=NAME"),
        (("--column", "state=ward", "--column", "state=nurse"), "names state twice"),
    ],
)
def test_bad_options(options, cause, inspect):
    status, out, err = inspect(LOG, *options)
    assert (status, out) == (2, "")
    assert cause in err


def test_it_says_how_it_read_equal_episodes_and_steps_from_one(inspect):
    rows = "".join(f"{episode},{step},a,x,1,a\n" for episode in range(4) for step in (1, 2, 3))
    status, out, err = inspect("episode,step,state,action,reward,next_state\n" + rows)
    assert (status, err) == (0, "")
    assert "read as cut off" in out
    assert "step 1 is read as an episode's first" in out
    unequal = inspect("episode,step,state,action,reward,next_state\n0,0,a,x,1,a\n" + rows)[1]
    assert "read as cut off" not in unequal
