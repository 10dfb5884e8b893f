"""Each limit in the manual's table: input at it works, and input past it is refused at once.

`make test` tries both sides of a lowered limit. The deep tests try the real one in a process of its
own, under a cap on memory and processor time.
"""

import subprocess
import sys
from collections.abc import Callable
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from scipy import sparse

import drqi
from drqi.io.policies import read_policy
from drqi.simulate.linear import random_linear_mdp, sample_linear

ROOT = Path(__file__).parents[2]
GAINS = {"gamma": 0.5, "reward_range": (0, 1)}
SMALL = drqi.Log([0] * 4, [0] * 4, [0, 1, 1, 1], [0] * 4, terminated=[1] * 4)
COIN = drqi.MDP(np.full((2, 1, 2), 0.5), np.ones((2, 1)), 0.5)


def logged(states=0, actions=0, rewards=0.5):
    names = ("state", "action", "reward")
    columns = dict(zip(names, np.broadcast_arrays(states, actions, rewards), strict=True))
    return drqi.scan_log(columns, endings="terminated")


def sides(size):
    """Two factors of the size. Every real limit plus 1 has one that is small enough."""
    small = next(factor for factor in (20, 21, 57, 17, 1) if size % factor == 0)
    return size // small, small


def loops(n_states):
    return drqi.MDP(sparse.eye_array(n_states, format="csr"), np.ones((n_states, 1)), 0.5)


def declared_pairs(size):
    drqi.fit(SMALL, **dict(zip(("states", "actions"), sides(size), strict=True)), **GAINS)


def pairs_by_step(size):
    states, horizon = sides(size)
    drqi.fit(
        logged(np.arange(1000) % 3),
        states=states // 10 + bool(states % 10),
        actions=10,
        horizon=horizon,
        **GAINS,
    )


def quoted_cell(size):
    Path("policy.csv").write_text('state,action\n"' + "a" * (size - 1) + '\n",0\n')
    read_policy("policy.csv")


def nested(size):
    read_policy({"state": [reduce(lambda inner, _: [inner], range(size), 0)], "action": [0]})


def features(size):
    drqi.fit(SMALL, method="lm-drqi", features=np.full((1, 1, size), 1 / size), **GAINS)


def drn(line=20, transitions=1):
    header = "@type: MDP\n@parameters\n\n@reward_models\n\n@nr_states\n1\n@nr_choices\n1\n@model\n"
    with open("model.drn", "w") as file:
        file.write(header + "state 0 ".ljust(line - 1, "x") + "\n\taction 0\n\t\t0 : 1\n")
        file.writelines("\t\t0 : 0\n" for _ in range(transitions - 1))
    drqi.read_model("model.drn", 0.5)


def written_out(size):
    rows, width = sides(size)
    centres = sparse.csr_array(
        (np.ones(rows), np.zeros(rows, int), np.arange(rows + 1)), (rows, width)
    )
    drqi.reference.worst_case(centres, np.arange(width), drqi.TV(0.1))


class Limit(NamedTuple):
    """`lowered` is a value for the quick test. `gigabytes` caps the deep one; 0 leaves it out."""

    constant: str
    attempt: Callable[[int], object]
    lowered: int
    gigabytes: float = 1

    @property
    def value(self):
        module, _, name = f"drqi.{self.constant}".rpartition(".")
        return getattr(import_module(module), name)


LIMITS = {
    "logged states": Limit(
        "core.limits.MAX_STATES", lambda n: drqi.fit(logged(np.arange(n)), **GAINS), 40, 2
    ),
    "declared states": Limit(
        "core.limits.MAX_STATES", lambda n: drqi.fit(SMALL, states=n, actions=1, **GAINS), 40
    ),
    "actions": Limit(
        "core.limits.MAX_ACTIONS", lambda n: drqi.fit(logged(0, np.arange(n)), **GAINS), 40
    ),
    "pairs": Limit("core.limits.MAX_PAIRS", declared_pairs, 40),
    "fractions": Limit(
        "core.limits.MAX_FRACTIONAL_LABELS", lambda n: logged(np.arange(n) + 0.5), 40
    ),
    "outcomes": Limit(
        "core.limits.MAX_OUTCOMES", lambda n: logged(rewards=np.arange(n) / n).counted(), 500_000, 4
    ),
    "horizon": Limit(
        "core.limits.MAX_HORIZON", lambda n: drqi.fit(SMALL, horizon=n, method="evi", **GAINS), 4
    ),
    "pairs by step": Limit("core.limits.MAX_PAIRS_BY_STEP", pairs_by_step, 600),
    "sample": Limit(
        "core.limits.MAX_SAMPLE_ROWS", lambda n: drqi.sample(COIN, n, mode="generative"), 40, 5
    ),
    "linear sample": Limit(
        "core.limits.MAX_SAMPLE_ROWS",
        lambda n: sample_linear(random_linear_mdp(3, 2, 2, 0.5, 0), n),
        40,
        5,
    ),
    "random features": Limit(
        "core.limits.MAX_RANDOM_FEATURES",
        lambda n: random_linear_mdp(sides(n)[0], 1, sides(n)[1], 0.5, 0),
        40,
        5,  # The model takes 1.6, and its constructor checks private copies.
    ),
    "quoted cell": Limit("core.limits.MAX_QUOTED_CHARACTERS", quoted_cell, 40),
    "nesting": Limit("core.labels.MAX_NESTING", nested, 4),
    "features": Limit("learn.methods.linear_features.MAX_DIMENSION", features, 4, 2),
    "model's horizon": Limit("core.planner.MAX_HORIZON", lambda n: drqi.solve(COIN, horizon=n), 4),
    "model's values": Limit(
        "core.planner.MAX_ACTION_VALUES",
        lambda n: drqi.solve(loops(n // 1000 + bool(n % 1000)), horizon=1000),
        2000,
        7,  # With one action, Q, the values and the policy take 1.6 each.
    ),
    "DRN line": Limit("io.drn.MAX_LINE", lambda n: drn(line=n), 40),
    "DRN transitions": Limit("io.drn.MAX_TRANSITIONS", lambda n: drn(transitions=n), 40, 0),
    "reference": Limit("reference.rows.MAX_OUTCOMES", written_out, 40, 0),
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", LIMITS)
def test_both_sides_of_a_lowered_limit(name, monkeypatch):
    limit = LIMITS[name]
    assert f"| {limit.value:,} |" in (ROOT / "docs/reference/limits.md").read_text("utf-8")
    monkeypatch.setattr(f"drqi.{limit.constant}", limit.lowered)
    limit.attempt(limit.lowered)
    with pytest.raises(drqi.InputError, match=r"limit|at most|more than|within|may have"):
        limit.attempt(limit.lowered + 1)


@pytest.mark.parametrize("command", [["fit"], ["certify", "policy.csv"]])
def test_a_vast_horizon_is_refused_before_any_work(command, cli):
    Path("log.csv").write_text("state,action,reward,terminated\n0,0,1,1\n")
    Path("policy.csv").write_text("state,action\n0,0\n")
    options = ("--gamma", 1, "--reward-range", 0, 1, "--horizon", 10**9)
    status, _, message = cli(command[0], "log.csv", *command[1:], *options)
    assert (status, "the limit is 100,000" in message) == (2, True)


PROGRAM = """
import resource, sys, warnings
from tests.io import test_limits as limits
warnings.simplefilter("ignore")
resource.setrlimit(resource.RLIMIT_CPU, ({seconds}, {seconds}))
# Reserved addresses count here too, so this only stops a runaway. The test reads the real peak.
resource.setrlimit(resource.RLIMIT_DATA, (int(({gigabytes} + 2) * 2**30),) * 2)
try:
    {call}
    outcome = "works"
except limits.drqi.InputError:
    outcome = "refused"
used = resource.getrusage(resource.RUSAGE_SELF)
print(outcome, round(used.ru_utime + used.ru_stime, 1), round(used.ru_maxrss / 2**20, 2))
"""


def outcome(call, seconds, gigabytes):
    program = f"import sys; sys.path.append({str(ROOT)!r})" + PROGRAM.format(**locals())
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    print(call, done.stdout, end="")
    word, _, peak = done.stdout.split()
    assert float(peak) <= gigabytes
    return word


@pytest.mark.deep
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory as Linux gives it")
@pytest.mark.parametrize("side", ["above", "below"])
@pytest.mark.parametrize("name", [name for name, limit in LIMITS.items() if limit.gigabytes])
def test_the_real_limit(name, side):
    limit = LIMITS[name]
    call = f"limits.LIMITS[{name!r}].attempt({limit.value + (side == 'above')})"
    if side == "below":
        assert outcome(call, 600, limit.gigabytes) == "works"
    elif name == "outcomes":  # Only counting them tells 20,000,001 from 20,000,000.
        assert outcome(call, 60, limit.gigabytes) == "refused"
    else:
        assert outcome(call, 15, 0.7) == "refused"


def long_horizon(method):
    rng, size = np.random.default_rng(0), 10**6
    walk, episodes = rng.integers(10_000, size=size + 1), np.arange(size) // 1000
    log = drqi.Log(
        walk[:-1],
        rng.integers(4, size=size),
        rng.integers(2, size=size),
        walk[1:],
        episodes=episodes,
    )
    drqi.fit(log, gamma=1, reward_range=(0, 1), horizon=1000, method=method)


@pytest.mark.deep
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory as Linux gives it")
@pytest.mark.parametrize("method", ["likelihood", "evi"])
def test_a_long_horizon_takes_the_memory_of_its_result(method):
    assert outcome(f"limits.long_horizon({method!r})", 900, 2.5) == "works"
