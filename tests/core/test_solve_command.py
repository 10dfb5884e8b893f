"""`drqi solve`, as a user runs it."""

import json
import math

import pytest

MODEL = """state,action,next_state,probability,reward
007,play,007,0.5,0
007,play,won,0.5,1
007,quit,won,1,0.25
"""


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    contents = {
        "model.csv": MODEL,
        "short.csv": MODEL.replace("won,0.5", "won,0.4"),
        "nan.csv": MODEL.replace("0.25", "nan"),
        "narrow.csv": "state,action,next_state,reward\na,b,a,1\n",
        "loop.csv": "state,action,next_state,probability,reward\na,b,a,1,-1\n",
        "empty.csv": "",
        "metric.csv": "state,next_state,distance\n007,won,2\n",
        "weights.csv": "state,weight\n007,3\nwon,1\n",
        "light.csv": "state,value\n007,3\n",
        "mixed.csv": "state,action,probability\n007,play,0.5\n007,quit,0.5\n",
        "quit.csv": "state,action\n007,quit\n",
        "fly.csv": "state,action\n007,fly\n",
        "start.csv": "state,probability\n007,0.25\nwon,0.75\n",
    }
    for name, text in contents.items():
        (tmp_path / name).write_text(text)


@pytest.fixture
def solve(cli, files):
    def run(options=""):
        status, out, _ = cli("solve", "model.csv", "--gamma", 0.5, "--json", *options.split())
        assert status == 0
        return json.loads(out)

    return run


def playing(wins):
    return wins / (1 - 0.5 * (1 - wins))


def test_the_result_is_keyed_by_the_labels_of_the_file(solve):
    result = solve("--start 007")
    assert (result["format_version"], result["kind"]) == (1, "solution")
    assert result["policy"] == {"007": "play", "won": None}
    assert result["values"] == pytest.approx({"007": 2 / 3, "won": 0}, abs=result["error_bound"])
    assert (result["start_value"], result["assumptions"]) == (result["values"]["007"], [])


@pytest.mark.parametrize("backend", ["fast", "reference"])
@pytest.mark.parametrize(
    "ball",
    [
        "tv --radius 0.1",
        "wasserstein --radius 0.1",
        "wasserstein --radius 0.2 --metric metric.csv",
        f"kl --radius {0.4 * math.log(0.8) + 0.6 * math.log(1.2)}",
        "chi2 --radius 0.04",
        f"likelihood --radius {-0.5 * math.log(0.8 * 1.2)}",
        f"l2 --radius {math.sqrt(0.02)} --support nominal",
        "linf --radius 0.1 --support nominal",
        f"cvar --radius {1 / 6}",
        "contamination --radius 0.2",
        "tv --radius 0.2 --weights weights.csv",
        "interval --radius 0.1",
        "interval --radius 0.1 --support nominal",
    ],
)
def test_each_ball_lowers_the_chance_of_winning_to_four_tenths(solve, ball, backend):
    result = solve(f"--ball {ball} --backend {backend}")
    assert result["values"]["007"] == pytest.approx(playing(0.4), abs=1e-8)


def test_an_infinite_radius_is_valid_json(solve):
    result = solve("--ball tv --radius inf --support nominal")
    assert (result["settings"]["radius"], result["policy"]["007"]) == ("inf", "quit")


def test_assumptions_are_listed(solve):
    first, second = solve("--ball tv --radius 0.1")["assumptions"]
    assert "least reward listed" in first
    assert "no start was given" in second


def test_a_horizon_gives_one_table_for_each_step(solve):
    result = solve("--horizon 2 --start-file start.csv")
    assert [step["007"] for step in result["values"]] == [0.625, 0.5]
    assert (len(result["policy"]), result["start_value"]) == (2, 0.625 / 4)


def test_a_given_policy_is_evaluated(solve):
    assert solve("--policy quit.csv")["values"]["007"] == pytest.approx(0.25)
    result = solve("--policy mixed.csv")
    assert result["kind"] == "evaluation"
    assert result["policy"] == {"007": {"play": 0.5, "quit": 0.5}, "won": None}
    assert result["values"]["007"] == pytest.approx(0.375 / 0.875)


def test_the_plain_output(cli, files):
    status, out, _ = cli("solve", "model.csv", "--gamma", 0.5, "--start", "007", "--horizon", 2)
    assert status == 0
    assert "value from the start is 0.625." in out
    assert ["007", "play", "0.625"] in [line.split() for line in out.splitlines()]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("short.csv", "state '007', action 'play' sums to 0.9"),
        ("nan.csv", "reward"),
        ("narrow.csv", "probability"),
        ("empty.csv", "empty.csv"),
        ("absent.csv", "absent.csv"),
        ("loop.csv --gamma 1", "gamma"),
        ("model.csv --gamma 1.5", "gamma must lie in [0, 1]"),
        ("model.csv --ball tv", "needs a --radius"),
        ("model.csv --radius 0.1", "give --ball too"),
        ("model.csv --ball l1 --radius 0.1", "--ball must be one of"),
        ("model.csv --ball interval --radius -0.1", "--radius must be at least 0"),
        ("model.csv --ball tv --radius nan", "--radius must be at least 0"),
        ("model.csv --ball tv --radius 1 --support all", "--support must be one of"),
        ("model.csv --ball kl --radius 1 --weights weights.csv", "applies to --ball tv"),
        ("model.csv --ball tv --radius 1 --weights light.csv", "'won' needs a positive weight"),
        ("model.csv --ball cvar --radius 5", "a share from 0 to 1"),
        ("model.csv --ball kl --radius 1 --metric metric.csv", "applies to --ball wasserstein"),
        ("model.csv --backend slow", "--backend must be one of"),
        ("model.csv --horizon 0", "horizon must be"),
        ("model.csv --start 7", "unknown start state"),
        ("model.csv --start 007 --start-file start.csv", "not both"),
        ("model.csv --policy fly.csv", "unknown action 'fly'"),
    ],
)
def test_bad_input_gets_one_message(cli, files, arguments, message):
    status, out, err = cli("solve", "--gamma", 0.9, *arguments.split())
    assert (status, out, err.count("error:")) == (2, "", 1)
    assert message in err


def test_an_accuracy_that_cannot_be_proved_is_status_one(cli, files):
    status, out, _ = cli("solve", "model.csv", "--gamma", 0.9, "--tol", 1e-30)
    assert (status, out) == (1, "")


def test_actions_that_share_a_radius_are_mixed(cli, tmp_path):
    rows = [f"a,{coin},{end},0.5,{paid}" for coin in "xy" for end, paid in (("b", 0), ("c", 1))]
    (path := tmp_path / "coins.csv").write_text("\n".join([MODEL.split()[0], *rows]))
    asked = ("solve", path, "--gamma", 0.5, "--json", "--s-rectangular")
    result = json.loads(cli(*asked, "--ball", "tv", "--radius", 0.2)[1])
    assert result["values"]["a"] == pytest.approx(0.4)
    assert result["policy"]["a"] == pytest.approx({"x": 0.5, "y": 0.5})
    status, _, complaint = cli(*asked)
    assert (status, "give --ball" in complaint) == (2, True)


@pytest.mark.parametrize(("column", "paid"), [("", ("", "")), (",reward", (",1", ",0"))])
def test_reaching_needs_no_rewards(cli, tmp_path, column, paid):
    rows = "a,go,won,1/4{}\na,go,lost,3/4{}\n".format(*paid)
    (tmp_path / "model.csv").write_text(f"state,action,next_state,probability{column}\n{rows}")
    status, out, _ = cli(
        "solve", tmp_path / "model.csv", "--reach", "won", "--start", "a", "--json"
    )
    assert (status, json.loads(out)["start_value"]) == (0, pytest.approx(0.25))
    assert cli("solve", tmp_path / "model.csv", "--gamma", 0.5)[0] == (0 if column else 2)


def test_a_policy_is_read_in_the_encoding_given(cli, tmp_path):
    (tmp_path / "model.csv").write_text(MODEL.replace("quit", "cède"), "cp1252")
    (tmp_path / "policy.csv").write_text("state,action\n007,cède\n", "cp1252")
    options = ("--policy", tmp_path / "policy.csv", "--encoding", "cp1252", "--start", "007")
    status, out, _ = cli("solve", tmp_path / "model.csv", "--gamma", 0.5, "--json", *options)
    assert (status, json.loads(out)["start_value"]) == (0, pytest.approx(0.25))
