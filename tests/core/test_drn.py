"""DRN files: random models are written and read back, and faulty files are refused."""

import gzip
import json
import lzma

import numpy as np
import pytest
from tests.core.drn_files import MODEL, random_file

import drqi


@pytest.fixture
def file(tmp_path):
    def write(text=MODEL, name="model.drn"):
        opener = {"gz": gzip.open, "xz": lzma.open}.get(name.rpartition(".")[2], open)
        with opener(tmp_path / name, "wb") as stream:
            stream.write(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("--reach mended --minimize", 0.9),
        ("--reach mended --minimize --nature best", 0.6),
        ("--reach mended --horizon 1", 0.6),
        ("--reach mended --reach scrap --minimize", 1),
        ("--reach scrap --avoid init", 0),
        ("--reach init", 1),
        ("--until mended --reward time --minimize", 16),
        ("--until mended --reward cost --minimize --nature best", 2),
        ("--until mended --reward time", np.inf),
        ("--until 1 --until 2 --reward cost", 5),
        ("--gamma 0 --reward cost", 5),
    ],
)
def test_the_command_answers_each_kind_of_question(file, cli, question, answer):
    status, out, _ = cli("solve", file(), "--rtol", 1e-9, "--json", *question.split())
    assert (status, float(json.loads(out)["start_value"])) == (0, pytest.approx(answer, rel=1e-9))


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ("", "give --gamma"),
        ("--gamma 0.9", "several reward models; it has 'time', 'cost'"),
        ("--until mended", "several reward models"),
        ("--reach fixed", "the labels are 'init', '(x = 0)', 'mended', 'scrap'"),
        ("--reach mended --gamma 0.9", "no discount"),
        ("--reach mended --until scrap", "neither --until"),
        ("--gamma 1 --avoid scrap", "goes with --reach"),
        ("--gamma 1 --minimize", "goes with --reach or --until"),
    ],
)
def test_the_command_refuses_an_unclear_question(file, cli, question, message):
    status, _, error = cli("solve", file(), *question.split())
    assert status == 2
    assert message in error


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("MDP", "CTMC", "only MDP and DTMC"),
        ("MDP", "DTMC", "several actions"),
        ("@parameters\n", "@parameters\np", "parametric"),
        ("@model", "@placeholders\n@model", "placeholders"),
        ("@nr_states\n3", "@nr_states\n4", "ends after 3 states"),
        ("@nr_states\n3", "@nr_states\n999999999999", "must be 1 to"),
        ("@nr_choices\n4", "@nr_choices\n5", "header gives 3 and 5"),
        ("state 1", "state 2", "line 20: state 2 comes where state 1 is due"),
        ("2 : 1", "3 : 1", "no state 3"),
        ("\t\t2 : 1\n", "", "action 0 of state 2 has no move"),
        ("2 : 1", "2 : 1/0", "not a finite number"),
        ("[0.6, 0.9]", "[0.9, 0.6]", "not in order"),
        ("[0.6, 0.9]", "[0.1, 0.2]", "no distribution fits the row of state 0, action 0"),
        ("[3, 3]", "[3, 4]", "a reward is an interval"),
        ("[0, 5]", "[5]", "one list of 2 rewards"),
        ('0)"', "0)", "not matched"),
        ("scrap", "x" * 100_001, "more than 100,000 characters"),
    ],
    ids=lambda text: text[:20],
)
def test_a_faulty_file_is_refused_for_its_cause(file, old, new, message):
    with pytest.raises(drqi.InputError, match=message):
        drqi.read_model(file(MODEL.replace(old, new)), 1)


@pytest.mark.parametrize("name", ["model.tra", "model.lab", "model.nm", "model.prism.gz"])
def test_prisms_files_are_refused_by_name(file, name):
    with pytest.raises(drqi.InputError, match=r"PRISM.*DRN"):
        drqi.read_model(file("3 4 6\n0 0 1 0.5\n", name), 1)


def check_round_trip(file, seed, damage=str):
    text, lower, upper, rewards, labels = random_file(seed)
    mdp = drqi.read_model(
        file(damage(text), ["m.drn", "m.drn.gz", "M.DRN.xz", "m.drn"][seed % 4]), 1
    )
    ball = mdp.intervals or drqi.Interval(mdp.transitions, mdp.transitions)
    used, values = mdp.allowed.ravel(), np.sin(np.arange(mdp.n_states))
    assert np.array_equal(used, upper.any(axis=1))
    centre, written = mdp.transitions[used], drqi.Interval(lower[used], upper[used] * (1 + 1e-14))
    for extremum in (drqi.worst_case, drqi.best_case):
        found = extremum(centre, values, drqi.Interval(ball.lower[used], ball.upper[used])).value
        np.testing.assert_allclose(found, extremum(centre, values, written).value, atol=1e-9)
    np.testing.assert_equal(dict(mdp.reward_models), rewards)
    np.testing.assert_equal(dict(mdp.labels), {k: v for k, v in labels.items() if len(v)})


def test_random_models_are_read_back(file):
    for seed in range(24):
        check_round_trip(file, seed)


def test_a_model_that_is_read_differently_is_noticed(file):
    with pytest.raises(AssertionError):
        check_round_trip(file, 1, lambda text: text.replace("goal", "gaol"))
