"""`learning_curve`: its logs, its methods and its numbers."""

import numpy as np
import pytest
from tests.proofs_checks.models import counted, most_logged, riverswim

import drqi
from drqi.core.linear import LinearMDP
from drqi.proofs_checks import learning_curve
from drqi.simulate.linear import random_linear_mdp
from drqi.simulate.worlds import gambler

UNIFORM = np.full((6, 2), 1 / 12)


def logs(model, pairs, size, **options):
    """What a learner that reads the counts is given."""
    seen = []

    def learner(log, gamma, delta):
        seen.append(log)
        return {}

    learning_curve(model, pairs, [size], methods=learner, certified=False, **{"seeds": 1} | options)
    return seen


def test_the_table_has_each_run_with_its_exact_loss():
    river = riverswim()
    methods = {"DRQI": "tv", "EVI": {"method": "evi"}, "left": lambda *_: [0] * 6}
    curve = learning_curve(river, UNIFORM, [1e12, 10], methods=methods, seeds=2)
    assert curve.table.column_names == ["method", "size", "seed", "loss", "lower_bound"]
    assert (curve.methods, curve.table.num_rows) == (list(methods), 12)
    moves, states = river.transitions.toarray().reshape(6, 2, 6), np.arange(6)

    def value(action):
        flow = np.eye(6) - 0.9 * moves[states, action]
        return np.linalg.solve(flow, river.rewards[states, action]).mean()

    assert curve.optimum == pytest.approx(value(1))
    assert curve.by_size("left")[10] == pytest.approx([value(1) - value(0)] * 2)
    assert curve.by_size("DRQI")[10**12] == curve.by_size("EVI")[10**12] == [0, 0]
    assert curve.by_size("EVI", "lower_bound") == {}
    for method, action in (("DRQI", 1), ("left", 0)):
        for bound in curve.by_size(method, "lower_bound")[10**12]:
            assert value(action) - 10 < bound <= value(action)


def test_a_run_does_not_depend_on_the_other_runs_or_methods():
    few = learning_curve(riverswim(), UNIFORM, [3000], methods=["tv"], seeds=[2]).table.to_pylist()
    many = learning_curve(riverswim(), UNIFORM, [10, 3000], methods=["evi", "tv"], seeds=3)
    assert few[0] in many.table.to_pylist()
    assert len(set(many.by_size("DRQI (TV)", "lower_bound")[3000])) == 3


def test_a_learner_gets_the_whole_log_as_counts_with_the_known_rewards():
    lake = drqi.from_gymnasium("FrozenLake-v1", gamma=0.9)
    pairs = np.random.default_rng(0).dirichlet(np.ones(64)).reshape(16, 4)
    (log,) = logs(lake, pairs, 10**12)
    assert (log.counts.sum(), len(log.counts) < 200) == (10**12, True)
    expected = pairs[..., None] * lake.transitions.toarray().reshape(16, 4, 16)
    assert counted(log) / 1e12 == pytest.approx(expected, abs=1e-6)
    assert log.rewards == pytest.approx(lake.rewards[log.state_indices, log.action_indices])
    assert (log.terminated == np.isin(log.next_indices, [5, 7, 11, 12, 15])).all()
    assert set(logs(lake, pairs, 10**6, known_rewards=False)[0].rewards) == {0, 1}


def test_a_behaviour_policy_logs_its_discounted_occupancy():
    chain = drqi.MDP(np.eye(2)[[[1, 1], [1, 1]]], np.zeros((2, 2)), 0.75, start=[1, 0])
    (log,) = logs(chain, {0: 1, 1: {0: 0.2, 1: 0.8}}, 10**12)
    expected = np.array([[0, 0.25], [0.15, 0.6]])
    assert counted(log).sum(axis=2) / 1e12 == pytest.approx(expected, abs=1e-5)


def test_a_generative_model_draws_each_pair_equally_at_each_step():
    (log,) = logs(riverswim(), None, 3 * 12 * 7 + 5, mode="generative", horizon=3)
    visits = np.zeros((3, 6, 2))
    np.add.at(visits, (log.steps, log.state_indices, log.action_indices), log.counts)
    assert (visits == 7).all()


def test_a_learner_that_ignores_the_counts_gets_the_same_log_as_rows():
    seen = []

    def by_rows(log, gamma, delta):
        seen.append(np.bincount(log.state_indices * 2 + log.action_indices))
        return {}

    learning_curve(riverswim(), UNIFORM, [5000], methods=by_rows, seeds=1, certified=False)
    assert (seen[-1] == counted(logs(riverswim(), UNIFORM, 5000)[0]).sum(axis=2).ravel()).all()
    with pytest.raises(drqi.InputError, match=r"'by_rows'.*log\.counts.*at most 20,000,000"):
        learning_curve(riverswim(), UNIFORM, [1e10], methods=by_rows, seeds=1)


def test_with_a_horizon_a_learner_that_needs_them_gets_whole_episodes():
    lake, seen = drqi.from_gymnasium("FrozenLake-v1", gamma=1), []

    def by_episodes(log, gamma, delta):
        seen.append((log, log.episodes.max() + 1))
        return [{}] * 6

    curve = learning_curve(lake, None, [6000], horizon=6, methods=[by_episodes, "evi"], seeds=1)
    ((log, episodes),) = seen
    assert (episodes, log.steps.max(), log.counts) == (1000, 5, None)
    assert (counted(log) == counted(logs(lake, None, 6000, horizon=6)[0])).all()
    uniform = drqi.evaluate(lake, np.full((16, 4), 0.25), horizon=6).start_value
    loss = drqi.solve(lake, horizon=6).start_value - uniform
    assert curve.by_size("by_episodes") == {6000: [pytest.approx(loss)]}


def test_a_built_in_method_that_needs_episodes_gets_them_with_rows():
    options = {"horizon": 3, "methods": ["lcb-q", "vi-lcb"], "seeds": 1}
    curve = learning_curve(riverswim(), None, [300], rows=True, **options)
    assert curve.methods == ["LCB-Q", "VI-LCB"]
    (bound,), (loss,) = (curve.by_size("LCB-Q", name)[300] for name in ("lower_bound", "loss"))
    assert bound <= curve.optimum - loss


def test_without_a_discount_a_policy_plays_trajectories_or_is_refused():
    fair = gambler(0.5, goal=4)  # Every policy wins with a chance of balance / 4.
    curve = learning_curve(fair, None, [50], mode="trajectories", methods=most_logged, seeds=1)
    assert (curve.optimum, curve.table["lower_bound"].null_count) == (pytest.approx(0.5), 1)
    with pytest.raises(drqi.InputError, match="give a horizon"):
        learning_curve(fair, None, [50])


def test_labels_and_forbidden_actions_are_the_models_own():
    moves, allowed = np.eye(2)[[[0, 1], [1, 1]]], [[True, True], [False, True]]
    spaces = {"state_space": ["home", (1, "b")], "action_space": ["stay", "go"]}
    model = drqi.MDP(moves, [[0, 0], [9, 1]], 0.5, allowed=allowed, start=[1, 0], **spaces)
    methods = {"DRQI": "tv", "stay": lambda *_: {"home": "stay"}, "go": lambda *_: lambda s: "go"}
    curve = learning_curve(model, np.full((2, 2), 0.25), [1e6], methods=methods, seeds=1)
    assert curve.table["loss"].to_pylist() == pytest.approx([0, 1, 0])
    with pytest.raises(drqi.InputError, match=r"method '<lambda>'.*not allowed"):
        learning_curve(model, None, [100], methods=lambda *_: [0, 0], seeds=1)


def test_with_sigma_the_loss_is_that_of_the_robust_value():
    river, ball = riverswim(), drqi.KL(0.3)
    methods = {"DRVI": "drvi", "right": lambda *_: [1] * 6}
    curve = learning_curve(river, UNIFORM, [1e12], methods=methods, sigma=0.3, seeds=1)
    loss = drqi.solve(river, ball).start_value - drqi.evaluate(river, [1] * 6, ball).start_value
    assert loss > 1
    assert curve.table["loss"].to_pylist() == pytest.approx([0, loss], abs=1e-4)
    assert curve.table["lower_bound"].null_count == 2


def test_a_linear_model_gives_its_features_to_lm_drqi_and_its_table_to_the_others():
    model = random_linear_mdp(8, 3, 3, 0.9, seed=3)
    curve = learning_curve(model, None, [1e12], methods=["lm-drqi", "tv", most_logged], seeds=1)
    assert curve.optimum == pytest.approx(drqi.solve(model.tabular()).start_value)
    assert [loss > 0 for loss in curve.table["loss"].to_pylist()] == [False, False, True]
    assert 0 < curve.certified("LM-DRQI")[10**12] < 0.01


@pytest.mark.parametrize("method", ["tv", "lm-drqi"])
def test_one_iteration_is_one_sweep_for_every_method(method):
    model = LinearMDP([[[1]]], [[1]], [1], 0.5)
    measures = {"value": lambda policy, fit: fit.values[0]}
    options = {"method": method, "reward_range": (0, 1)}
    curve = learning_curve(
        model, None, [100], methods=[options], iterations=1, seeds=1, measures=measures
    )
    assert curve.table["value"].to_pylist() == pytest.approx([1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": [0]}, "between 1 and"),
        ({"sizes": [1e17]}, "between 1 and"),
        ({"sizes": [10, 10.0]}, "twice"),
        ({"sizes": []}, "sizes must be a list"),
        ({"sizes": [1e9], "rows": True}, "20,000,000"),
        ({"pairs": np.full((6, 2), 0.4)}, "a policy to 1 in each state"),
        ({"pairs": np.full((2, 3), 1 / 6)}, "pairs must have shape"),
        ({"seeds": 0}, "seeds"),
        ({"seeds": 10**9}, "sizes times seeds"),
        ({"delta": 1}, "delta"),
        ({"methods": ["drqi"]}, "method must be one of"),
        ({"methods": []}, "at least one method"),
        ({"methods": ["tv", {"method": "tv", "ties": "lowest"}]}, "same name"),
        ({"methods": {"a": {"method": "tv", "gamma": 0.5}}}, "'gamma' is not an option"),
        ({"methods": "lm-drqi"}, "needs features"),
        ({"methods": lambda *_: None}, "returned None"),
        ({"measures": {"loss": print}}, "already has a column"),
        ({"mode": "trajectories"}, "need a policy"),
        ({"mode": "generative"}, "pairs must be None"),
        ({"bounds": ["theorem-9"]}, "a bound must be one of"),
        ({"bounds": ["theorem-4"]}, "needs constant"),
        ({"bounds": ["theorem-3"], "horizon": 5}, "an infinite horizon"),
        ({"bounds": ["theorem-3"], "known_rewards": False}, "known rewards"),
        ({"bounds": ["theorem-3"], "sigma": 0.1}, "leave out sigma"),
        ({"bounds": ["drvi-lcb"], "constant": 1}, "give sigma"),
        ({"bounds": ["theorem-3"], "pairs": None, "mode": "trajectories"}, "independently"),
        ({"workers": 2, "scheduler": "unused"}, "workers or a scheduler"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(drqi.InputError, match=message):
        learning_curve(riverswim(), **{"pairs": UNIFORM, "sizes": [10], "seeds": 1} | options)


def test_the_greatest_size_is_drawn_exactly_and_the_next_is_refused():
    assert logs(riverswim(), UNIFORM, 2**53)[0].counts.sum() == 2**53
    with pytest.raises(drqi.InputError, match="between 1 and"):
        logs(riverswim(), UNIFORM, 2**53 + 2)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_curve_raises_none_of_the_warnings_of_its_fits():
    measures = {"warnings": lambda policy, fit: len(fit.warnings)}
    curve = learning_curve(riverswim(), UNIFORM, [10], methods="vi-lcb", seeds=1, measures=measures)
    assert curve.table["warnings"].to_pylist() == [1]
