"""DRN files: random models are written and read back, and damaged files are refused."""

import gzip
import json
import lzma
import random
from fractions import Fraction

import numpy as np
import pytest

import drqi
from drqi.io import drn

MODEL = """// A machine that is mended quickly at a risk, or slowly.
@type: MDP
@value_type: double-interval
@parameters

@reward_models
time cost
@nr_states
3
@nr_choices
4
@model
state 0 [1, 0] init "(x = 0)"
\taction quick [0, 5]
\t\t1 : [0.6, 0.9]
\t\t2 : [1/10, 2/5]
\taction slow [[3, 3], 1]
\t\t0 : [0.5, 0.75]
\t\t1 : [0.25, 0.5]
state 1 mended [0, 0]
\taction 0
\t\t1 : [1, 1]
state 2 scrap
\taction __NOLABEL__
\t\t2 : 1
"""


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


def test_the_limit_on_transitions_holds_in_both_directions(file, monkeypatch):
    monkeypatch.setattr(drn, "MAX_TRANSITIONS", 6)
    drqi.read_model(file(), 1)
    monkeypatch.setattr(drn, "MAX_TRANSITIONS", 5)
    with pytest.raises(drqi.InputError, match="may have 5 transitions"):
        drqi.read_model(file(), 1)


@pytest.mark.parametrize("name", ["model.tra", "model.lab", "model.nm", "model.prism.gz"])
def test_prisms_files_are_refused_by_name(file, name):
    with pytest.raises(drqi.InputError, match=r"PRISM.*DRN"):
        drqi.read_model(file("3 4 6\n0 0 1 0.5\n", name), 1)


def random_file(seed):
    """A model's text in one of the styles that Storm and people use, and its arrays."""
    rng = np.random.default_rng(seed)
    size, names = int(rng.integers(1, 6)), ["time", "cost"][: rng.integers(3)]
    allowed = np.arange(3) < rng.integers(1, 4, (size, 1))
    allowed[0] = True
    counts = rng.multinomial(7, rng.dirichlet(np.ones(size)), (size, 3)) * allowed[..., None]
    width = rng.integers(2)
    lower, upper = (counts - width).clip(0), (counts + width * (counts > 0)).clip(0, 7)
    by_state, by_pair = (
        rng.integers(-3, 4, (size, len(names))),
        rng.integers(4, size=(size, 3, len(names))),
    )
    labels = {name: np.flatnonzero(rng.random(size) < 0.5) for name in ("goal", "a [b] c")}
    spell = [lambda x: repr(x / 7), lambda x: f"{x / 7:.10g}", lambda x: str(Fraction(x, 7))][
        seed % 3
    ]
    indent = rng.choice(["\t", "  ", ""])

    def paid(rewards):
        return (
            "[" + ", ".join(rng.choice([f"{r}", f"[{r},{r}]"]) for r in rewards) + "]"
            if names
            else ""
        )

    lines = ["@type: MDP", "@reward_models", " ".join(names), "@nr_states", str(size), "@model"]
    for state in range(size):
        marks = [f'"{name}"' for name, marked in labels.items() if state in marked]
        lines.append(
            " ".join([f"state {state}", *rng.permutation([paid(by_state[state]), *marks])])
        )
        for action in np.flatnonzero(allowed[state]):
            lines += [
                f"{indent}action a {paid(by_pair[state, action])}",
                rng.choice(["", "// a : 1"]),
            ]
            for target in rng.permutation(np.flatnonzero(counts[state, action])):
                low, high = (spell(int(bound[state, action, target])) for bound in (lower, upper))
                lines.append(f"{indent * 2}{target} : " + (f"[{low}, {high}]" if width else low))
    rewards = dict(
        zip(
            names,
            np.moveaxis((by_state[:, None] + by_pair) * allowed[..., None], 2, 0),
            strict=True,
        )
    )
    text = rng.choice(["", "\ufeff"]) + rng.choice(["\n", "\r\n"]).join(lines)
    return text, lower.reshape(-1, size) / 7, upper.reshape(-1, size) / 7, rewards, labels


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


PIECES = [
    *b'[]",:/@-.e \n\r\t\x00\xff019',
    b"state ",
    b"action ",
    b"9" * 400,
    b"1e999",
    b"nan",
    b"init",
]


def damaged(seed):
    rng = random.Random(seed)
    text = bytearray((MODEL if seed % 2 else random_file(seed % 100)[0]).encode())
    for _ in range(rng.randint(1, 4)):
        at, other, piece = (
            rng.randrange(len(text) + 1),
            rng.randrange(len(text) + 1),
            rng.choice(PIECES),
        )
        new = rng.choice(
            [b"", piece if isinstance(piece, bytes) else bytes([piece]), text[other : other + 30]]
        )
        text[at : at + rng.choice([0, 1, 1, 2, 20])] = new
    return bytes(text)


def is_read(path):
    """False if the file is refused. Any other error fails the test."""
    try:
        drqi.read_model(path, 1)
    except drqi.InputError:
        return False
    return True


@pytest.mark.parametrize("count", [200, pytest.param(20_000, marks=pytest.mark.deep)])
def test_a_damaged_file_is_read_or_refused(file, count):
    assert 0 < sum(is_read(file(damaged(seed))) for seed in range(count)) < count / 2
