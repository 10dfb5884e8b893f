"""Small rewards, long chains, rare exits, and the forms in which people have their models."""

import json

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from scipy import sparse
from scipy.sparse import linalg

import drqi

HEADER = "state,action,next_state,probability,reward"
RARE = "s,a,u,1e-9,0 / s,a,ok,0.999999999,0 / u,a,bad,1,-1"
PIT = "s,safe,goal,1,{0}3 / s,risky,goal,.9,{0}1 / s,risky,pit,.1,{0}1 / pit,stay,pit,1,{0}1"
both_back_ends = pytest.mark.parametrize(
    "solver", [drqi.fast, drqi.reference], ids=["fast", "reference"]
)


@pytest.fixture
def csv(tmp_path):
    def write(rows, header=HEADER):
        (tmp_path / "model.csv").write_text("\n".join([header, *rows.split(" / ")]))
        return tmp_path / "model.csv"

    return write


@pytest.mark.parametrize("gamma", [1, 0.9])
def test_a_rare_loss_is_found_to_rtol(csv, gamma):
    found = drqi.solve(drqi.read_model(csv(RARE), gamma, start="s"), rtol=1e-12)
    assert abs(found.start_value / (-1e-9 * gamma) - 1) <= 1e-12
    assert (found.errors <= 1e-12 * np.abs(found.values)).all()


def test_no_digit_is_printed_that_the_bound_does_not_support(csv, cli):
    assert "start is -1e-09." in cli("solve", csv(RARE), "--gamma", 1, "--start", "s")[1]
    swap = csv("a,go,a,0.3,1 / a,go,b,0.7,1 / b,go,a,0.6,0 / b,go,b,0.4,0")
    out = cli("solve", swap, "--gamma", 0.9, "--start", "a", "--tol", 0.1)[1]
    printed = out.split("start is ")[1].split(".\n")[0]
    exact = np.linalg.solve(np.eye(2) - 0.9 * np.array([[0.3, 0.7], [0.6, 0.4]]), [1, 0])[0]
    assert abs(float(printed) - exact) <= 10.0 ** -len(printed.partition(".")[2])


@both_back_ends
@pytest.mark.parametrize("scale", [1e-10, 1e-60, 1])
def test_the_scale_of_the_rewards_changes_no_policy(csv, solver, scale):
    mdp = drqi.read_model(csv(f"s,stay,s,1,{scale} / s,go,b,1,0 / b,stay,b,1,{2 * scale}"), 0.99)
    found, at = solver.solve(mdp), mdp.state_space.index("s")
    assert mdp.action_space[found.policy[at]] == "go"
    assert found.values[at] / scale == pytest.approx(198)


@pytest.mark.parametrize(
    "method",
    [{"method": "tv"}, {"method": "likelihood"}, {"method": "vi-lcb", "penalty_constant": 1e-3}],
    ids=str,
)
def test_nor_does_it_in_a_fit(method):
    def policy(scale):
        states, actions, following, paid = np.tile(
            [[0, 0, 1], [0, 1, 0], [0, 1, 1], [1, 0, 2]], 4000
        )
        log = drqi.Log(states, actions, scale * paid, following, state_space=2, action_space=2)
        known = {"gamma": 0.7, "reward_range": (0, 2 * scale), "sampling": "independent"}
        return dict(drqi.fit(log, **known, **method, seed=0).policy)

    assert policy(1e-10) == policy(1) == {0: 1, 1: 0}


def walk(size, ahead, rewards, gamma):
    """Action 0 heads back and action 1 forward, with the chance `ahead`. The last state ends."""
    back, forward = (sparse.eye_array(size, k=k, format="lil") for k in (-1, 1))
    back[0, 0] = forward[-1, -1] = 1
    moves = [ahead * back + (1 - ahead) * forward, ahead * forward + (1 - ahead) * back]
    allowed = np.repeat(np.arange(size) < size - 1, 2).reshape(size, 2)
    return drqi.MDP(moves, rewards, gamma, allowed=allowed)


@pytest.mark.parametrize("ball", [None, drqi.KL(0.01)], ids=["nominal", "kl"])
@pytest.mark.parametrize(("gamma", "toll"), [(0.9, 0), (0.3, 0), (0.9, 1)])
def test_every_state_of_a_corridor_walks_towards_its_end(gamma, toll, ball):
    rewards = np.full((300, 2), -float(toll))
    rewards[-2, 1] = 1
    assert (drqi.solve(walk(300, 1, rewards, gamma), ball).policy[:-1] == 1).all()


def test_a_long_chain_takes_a_few_sweeps():
    mdp = walk(20_000, 0.9, -np.ones((20_000, 2)), 0.9999)
    found = drqi.solve(mdp, tol=1e-6)
    system = sparse.eye_array(20_000) - 0.9999 * mdp.transitions[1::2]
    expected = linalg.spsolve(system.tocsc(), -1.0 * mdp.allowed[:, 1])
    assert np.abs(found.values - expected).max() <= 1e-6
    assert found.sweeps < 10


@pytest.mark.parametrize("half", [26, 300])
@pytest.mark.parametrize("chances", [[0.7], [0.6, 0.7]])
def test_the_chain_of_haddad_and_monmege(half, chances):
    size = 2 * half + 1
    p = np.zeros((size, len(chances), size))
    p[half, :, half - 1], p[half, :, half + 1] = chances, 1 - np.array(chances)
    for k in range(1, half):
        p[k, :, [k - 1, half]] = p[-1 - k, :, [-k, half]] = 0.5
    mdp = drqi.MDP(p, np.zeros(p.shape[:2]), 1, allowed=p.any(axis=2))
    found = drqi.solve(mdp, objective=drqi.Reach(0), rtol=1e-9)
    assert found.values[half] == pytest.approx(0.7, rel=1e-9)


def test_a_loop_whose_exit_may_be_very_unlikely_is_still_left(csv):
    path = csv("s,a,s,0.5,1,0 / s,a,g,1e-9,0.5,1", "state,action,next_state,lower,upper,reward")
    assert drqi.solve(drqi.read_model(path, 1, start="s")).start_value == pytest.approx(
        1, abs=1e-12
    )


def test_an_unused_action_with_a_huge_cost_does_no_harm(csv):
    mdp = drqi.read_model(csv("s,a,s,.5,0 / s,a,g,.5,1 / s,bad,s,1,-1e9"), 1, start="s")
    for ball in (None, drqi.KL(0.1)):
        assert drqi.solve(mdp, ball, tol=1e-12).start_value == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize(("side", "ball"), [(20, drqi.KL(0.05)), (30, None)])
@pytest.mark.parametrize("frozen", [0.8, 0.9])
def test_a_large_lake_is_solved_and_its_policy_attains_the_values(side, ball, frozen):
    lake = gymnasium.make("FrozenLake-v1", desc=generate_random_map(side, frozen, seed=1))
    mdp = drqi.from_gymnasium(lake, gamma=1)
    found = drqi.solve(mdp, ball, tol=1e-8)
    assert np.abs(found.q.max(axis=1) - found.values).max() <= 2e-8
    assert np.abs(drqi.evaluate(mdp, found.policy, ball).values - found.values).max() <= 2e-8


@pytest.mark.parametrize("backend", ["fast", "reference"])
@pytest.mark.parametrize(("sign", "options"), [("", ["--minimize"]), ("-", [])])
def test_until_is_infinite_only_where_the_goal_may_be_missed(csv, cli, backend, sign, options):
    asked = ("solve", csv(PIT.format(sign)), "--start", "s", "--backend", backend)
    result = json.loads(cli(*asked, "--until", "goal", "--json", *options)[1])
    assert result["start_value"] == pytest.approx(float(f"{sign}3"))
    assert (result["values"]["pit"], result["policy"]["s"]) == (f"{sign}inf", "safe")
    status, _, message = cli(*asked, "--gamma", 1)
    assert (status, "--until" in message) == (2, True)


def test_a_move_that_nature_diverts_from_the_goal_does_not_collect_its_reward():
    lake = gymnasium.make("FrozenLake-v1", is_slippery=False)
    found = drqi.solve(drqi.from_gymnasium(lake, gamma=0.95), drqi.TV(0.1))
    assert found.start_value == pytest.approx(0.9**6 * 0.95**5)
    for outcomes in lake.unwrapped.P[14].values():  # As success_rate=1 lists them.
        outcomes.append((0.0, 10, 0.0, False))
    listed = drqi.solve(drqi.from_gymnasium(lake, gamma=0.95), drqi.TV(0.1))
    assert listed.start_value == pytest.approx(found.start_value)


@both_back_ends
def test_a_reward_of_minus_infinity_forbids_its_action(solver):
    # Example 6.2.1 of Puterman, Markov Decision Processes.
    mdp = drqi.MDP([[[0.5, 0.5], [0, 1]], [[0, 1], [0.5, 0.5]]], [[5, 10], [-1, -np.inf]], 0.95)
    assert solver.solve(mdp).values == pytest.approx([-60 / 7, -20])


def test_one_sparse_matrix_for_each_action():
    p = np.random.default_rng(0).dirichlet(np.ones(3), (3, 2))
    by_action = [sparse.csr_matrix(p[:, action]) for action in range(2)]
    mdp = drqi.MDP(by_action, by_action, 0.5)
    np.testing.assert_allclose(mdp.transitions.toarray(), p.reshape(6, 3))
    np.testing.assert_allclose(mdp.rewards, (p * p).sum(axis=2))


@pytest.mark.parametrize("actions", [2, 3])
def test_a_usual_mistake_in_the_arrays_gets_a_hint(actions):
    p = np.random.default_rng(0).dirichlet(np.ones(3), (3, actions))
    with pytest.raises(drqi.InputError, match=r"\(S, S, A\), so transpose"):
        drqi.MDP(p.swapaxes(1, 2), np.zeros((3, actions)), 0.5)
    p[1, 0] = 0
    with pytest.raises(drqi.InputError, match=r"state 1, action 0 sums to 0.*allowed"):
        drqi.MDP(p, np.zeros((3, actions)), 0.5)


@both_back_ends
@pytest.mark.parametrize(("radius", "value"), [(0.2, 0.3), (5, 0), (np.inf, 0)])
def test_an_infinite_cost_forbids_a_move(solver, radius, value):
    ball = drqi.Wasserstein(radius, [[-2e-15, 1, np.inf], [1, 0, np.inf], [np.inf, np.inf, 0]])
    found = solver.worst_case([0.5, 0.5, 0], [1, 0, -9], ball)
    assert (found.value, found.distribution[2]) == pytest.approx((value, 0), abs=1e-9)


@both_back_ends
def test_a_horizon_with_values_at_its_end(solver):
    mdp = drqi.MDP(np.eye(2)[[[0, 1], [1, 1]]], [[1, 0], [0, 0]], 0.5)
    found = solver.solve(mdp, horizon=2, final_values=[0, 12])
    np.testing.assert_allclose(found.values, [[4, 3], [6, 6]])
    assert found.policy[:, 0].tolist() == [0, 1]


def test_the_command_reads_final_values(csv, cli, tmp_path):
    (tmp_path / "end.csv").write_text("state,value\nb,12\n")
    asked = ("--gamma", 0.5, "--horizon", 2, "--final-values", tmp_path / "end.csv", "--json")
    out = cli("solve", csv("a,stay,a,1,1 / a,go,b,1,0 / b,stay,b,1,0"), *asked)[1]
    assert json.loads(out)["values"][0] == {"a": 4, "b": 3}


@pytest.mark.parametrize("centre", [True, False])
def test_the_columns_lower_and_upper_are_intervals(csv, cli, centre):
    header = f"{HEADER if centre else HEADER.replace('probability', 'note')},lower,upper"
    path = csv("s,a,won,.45,1,.4,.9 / s,a,lost,.55,0,.5,.8", header)
    for nature, value in (("worst", 0.4), ("best", 0.5)):
        out = cli("solve", path, "--gamma", 1, "--start", "s", "--nature", nature, "--json")[1]
        assert json.loads(out)["start_value"] == pytest.approx(value)
    found = drqi.solve(drqi.read_model(path, 1, start="s"))
    assert found.start_value == pytest.approx(0.45 if centre else 0.4)
    assert any("mdp.intervals" in note for note in found.assumptions) == centre


@pytest.mark.parametrize(
    ("more", "rows", "message"),
    [
        ("over", "s,a,s,1,1,yes", "--column terminated=over"),
        ("lo,hi", "s,a,s,.5,1,.4,.6 / s,a,t,.5,1,.4,.6", "--column lower=lo --column upper=hi"),
        ("terminated", "s,a,borken,1,0,0 / s,b,broken,1,0,0 / broken,a,s,1,-1,1", "line 2.*borken"),
        ("lower", "s,a,s,1,1,1", "no column 'upper'"),
        ("lower,upper", "s,a,s,1,1,.9,.8", "above the upper"),
        ("lower,upper", "s,a,s,1,1,.4,90", "above 1"),
        ("lower,upper", "s,a,s,.5,1,.4,.6 / s,a,s,.5,3,.4,.6", "several rewards"),
        ("lower,upper", "s,a,s,1,1,.7,.8", "not between"),
        ("note", "s,a,x,0.3333,0, / s,a,y,0.3333,0, / s,a,z,0.3333,0,", "0.9999.*fractions"),
    ],
)
def test_a_table_that_may_mean_something_else_is_refused(csv, more, rows, message):
    with pytest.raises(drqi.InputError, match=message):
        drqi.read_model(csv(rows, f"{HEADER},{more}"), 0.9)


def test_the_user_says_what_a_column_of_flags_is(csv):
    path = csv("s,a,s,1,1,yes", f"{HEADER},over")
    for given, value in (("over", 1), ([], 10)):
        mdp = drqi.read_model(path, 0.9, columns={"terminated": given})
        assert drqi.solve(mdp).start_value == pytest.approx(value)


def test_the_command_names_the_terminal_states(csv, cli):
    asked = ("solve", csv("s,a,borken,1,0 / s,b,broken,1,0 / broken,a,s,1,-1"), "--gamma", 0.9)
    assert "so they are terminal: borken." in cli(*asked)[1]
    assert json.loads(cli(*asked, "--json")[1])["terminal_states"] == ["borken"]


@pytest.mark.parametrize(
    ("share", "count"), [("0.333333", 3), ("1/3", 3), ("50%", 2), ("0.166667", 6)]
)
def test_probabilities_as_people_type_them(csv, share, count):
    mdp = drqi.read_model(csv(" / ".join(f"s,a,{k},{share},0" for k in range(count))), 0.9)
    np.testing.assert_allclose(mdp.transitions.data, np.full(count, 1 / count))
