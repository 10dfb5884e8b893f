"""Models, policies and declarations."""

import pytest

import drqi
from drqi.io import declared
from drqi.io.policies import read_policy
from drqi.learn import declarations

MODEL = "state,action,next_state,probability,reward\n"


def read_model(path):
    return drqi.read_model(path, gamma=0.9)


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "table.csv").write_text(text)
        return tmp_path / "table.csv"

    return save


@pytest.mark.parametrize("header", [MODEL, '"idstatefrom",idaction,idstateto,probability,reward\n'])
def test_repeated_rows_add_up_and_a_state_without_rows_is_terminal(header, saved):
    path = saved(header + "a,go,b,0.25,4\na,go,b,0.5,1\na,go,a,0.25,0\na,stay,a,1,0\n")
    model = drqi.read_model(path, gamma=0.9, start="a")
    assert (model.state_space, model.action_space) == (("a", "b"), ("go", "stay"))
    assert model.transitions.toarray().tolist() == [[0.25, 0.75], [1, 0], [0, 0], [0, 0]]
    assert model.rewards[0].tolist() == [1.5, 0]
    assert model.allowed.tolist() == [[True, True], [False, False]]
    assert model.start.tolist() == [1, 0]


def test_a_terminated_outcome_pays_and_stops(saved):
    path = saved(MODEL.replace("\n", ",terminated\n") + "0,0,0,0.5,1,0\n0,0,,0.5,1,1\n")
    solution = drqi.reference.solve(read_model(path), tol=1e-9)
    assert solution.values[0] == pytest.approx(1 / (1 - 0.9 * 0.5), abs=1e-8)


@pytest.mark.parametrize(
    ("read", "text", "expected"),
    [
        (declared.read_allowed, "State;Action\na;0\na;1\nb;0", {"a": [0, 1], "b": [0]}),
        (declared.read_allowed, "state,action,allowed\na,0,1\nb,0,no", {"a": [0], "b": []}),
        (declared.read_rewards, "state;action;reward\n007;x;0,5", {("007", "x"): 0.5}),
        (declared.read_support, MODEL + "a,0,b,1,0\na,0,c,0,0", {("a", 0): ["b"]}),
        (declared.read_start, "state,probability\n1,0.25\n2,0.75", {1: 0.25, 2: 0.75}),
        (read_policy, "step,state,action\n2,a,x\n1,a,y", ({"a": "y"}, {"a": "x"})),
    ],
)
def test_reads(read, text, expected, saved):
    assert read(saved(text)) == expected


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (read_model, MODEL + "a,0,a,0.9,0", "state 'a', action 0 sums to 0.9, not 1"),
        (read_model, MODEL + "a,0,a,1.5,0\na,0,b,-0.5,0", "line 3: probability '-0.5' is negative"),
        (read_model, f"idoutcome,{MODEL}0,a,0,a,1,0\n1,a,0,a,1,0", "several models"),
        (read_model, MODEL + "a,0,a,1,nan", "line 2: reward 'nan'"),
        (read_model, "state,action,next_state,reward\na,0,a,0", "no column 'probability'"),
        (read_policy, "state,action\na,0\na,1", "line 3: state 'a' has a second action"),
        (read_policy, "state,action\n,0", "line 2: state has no value"),
        (read_policy, "state,action,probability\na,0,0.5", "state 'a' sums? to 0.5, not 1"),
        (read_policy, "state,action,probability\na,0,0.5\na,0,0.5", "line 3: .* action 0 twice"),
        (read_policy, "state,action,default_action\na,0,0\nb,0,1", "line 3: default_action is 1"),
        (read_policy, "step,state,action\n0,a,0\n2,a,0", "no rows for step 1"),
        (declared.read_rewards, "state,action,reward\na,0,1\na,0,2", "line 3: .* but had 1"),
        (declared.read_metric, "state,next_state,distance\na,b,2\na,b,3", "line 3: .* but had 2"),
        (declared.read_start, "state,probability\na,1\nTotal,1", "sums to 2, not 1"),
    ],
)
def test_refuses(read, text, cause, saved):
    with pytest.raises(drqi.InputError, match=f"table.csv.*{cause}"):
        read(saved(text))


def test_one_direction_of_a_metric_stands_for_both(saved):
    given = declared.read_metric(saved("state,next_state,distance\nc,a,1\na,b,2\nb,a,3\nb,c,1/2"))
    assert declarations.metric(given, "abc").tolist() == [[0, 2, 1], [3, 0, 0.5], [1, 0.5, 0]]
    with pytest.raises(drqi.InputError, match="no distance from 'd' to 'a'"):
        declarations.metric(given, "abcd")
