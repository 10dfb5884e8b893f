"""For each limit in the manual's table, a call whose input has a given size."""

from collections.abc import Callable
from functools import reduce
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import openpyxl
import pyarrow as pa
from pyarrow import csv
from scipy import sparse

import drqi
from drqi.io.declared import read_metric
from drqi.io.policies import read_policy
from drqi.learn import declarations
from drqi.simulate.linear import random_linear_mdp, sample_linear

GAINS = {"gamma": 0.5, "reward_range": (0, 1)}
SMALL = drqi.Log([0] * 4, [0] * 4, [0, 1, 1, 1], [0] * 4, terminated=[1] * 4)
COIN = drqi.MDP(np.full((2, 1, 2), 0.5), np.ones((2, 1)), 0.5)


def logged(states=0, actions=0, rewards=0.5):
    names = ("state", "action", "reward")
    columns = dict(zip(names, np.broadcast_arrays(states, actions, rewards), strict=True))
    return drqi.scan_log(columns, endings="terminated")


def sides(size):
    """Two factors of the size. Every real limit plus 1 has one that is small enough."""
    small = next(factor for factor in (20, 21, 57, 17, 11, 7, 3, 1) if size % factor == 0)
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


def counted(size, **options):
    log = drqi.Log([0, 0], [0, 0], [0, 1], [0, 0], terminated=[1, 1], counts=[1, size - 1])
    drqi.fit(log, **GAINS, **options)


def varied_moves(size):
    """One reward, so that only the moves tell the outcomes apart."""
    state, reached = np.divmod(np.arange(size, dtype=np.int32), np.int32(size**0.5))
    same = np.broadcast_to(np.int8(0), size)
    table = {"state": state, "action": same, "reward": same, "next_state": reached}
    drqi.scan_log(table, endings="truncated").counted()


def open_support(size):
    states, free = sides(size)
    mask = sparse.diags_array(1.0 * (np.arange(states) >= free)[::-1], format="csr")
    mask.eliminate_zeros()
    drqi.fit(SMALL, method="evi", states=states, actions=1, support=mask, **GAINS)


def stored_features(size):
    dimension = min(size // 10, 100)
    states = -(-size // dimension // 10)
    walk, phi = np.arange(states), np.full(dimension, 1 / dimension)
    log = drqi.Log(
        walk, 0 * walk, 0 * walk, walk, state_space=range(states), action_space=range(10)
    )
    options = {"method": "lm-drqi", "sampling": "independent", "iterations": 2}
    drqi.fit(log, features=lambda state, action: phi, **options, **GAINS)


def sure_rows(rows, width):
    parts = (np.ones(rows), np.zeros(rows, int), np.arange(rows + 1))
    return sparse.csr_array(parts, (rows, width))


class Capped(drqi.Ball):
    def constraints(self, p, q, radius):
        return [p <= q + radius]


def extremum(size, side, ball, listed=0):
    """`size` counts all outcomes of the rows, but for so many in each."""
    width, rows = sides(size)
    side.worst_case(sure_rows(rows, width + listed), np.arange(width + listed), ball)


def many_rows(size):
    rows, width = sides(size)
    drqi.reference.worst_case(sure_rows(rows, width), np.arange(width), drqi.TV(0.1))


def dense_intervals(size):
    from drqi.cli.solve import command

    states = 100 if size > 10_000 else 2
    pairs = [(s, a) for s in range(states) for a in range(-(-size // states**2))]
    rows = "".join(f"{s},{a},0,1,1\n" for s, a in pairs)
    Path("model.csv").write_text("state,action,next_state,probability,reward\n" + rows)
    command(Path("model.csv"), gamma=0.5, ball="interval", radius=0.1)


def model_pairs(size):
    states = 10_000 if size > 10_000 else 10
    actions = -(-size // states)
    at = np.arange(max(states, actions))
    table = {"state": at % states, "action": at % actions, "next_state": 0 * at}
    drqi.read_model(table | {"probability": 0 * at + 1, "reward": 0 * at}, 0.5)


def curve(size=2, **options):
    from drqi.proofs_checks import learning_curve

    learning_curve(COIN, None, [size], **{"methods": "evi", "seeds": 1} | options, progress=False)


def oracle_input(size):
    from drqi.testing import check_drqi

    def one_state(log, rewards, gamma, delta, iterations):
        return rewards * (1 - gamma**iterations) / (1 - gamma)

    run = {"counts": [[[size]]], "rewards": [[1]], "gamma": 0.5, "delta": 0.1, "iterations": 2}
    check_drqi(one_state, "tv", inputs=[run])


def titled(size):
    Path("policy.csv").write_text("A title\n" * size + "state,action\n0,0\n")
    read_policy("policy.csv")


def far_cell(size):
    book, (row, column) = openpyxl.Workbook(), (10**6, 100) if size == 10**8 else (990_100, 101)
    book.active.append(["state", "action"])
    book.active.append([0, 0])
    book.active.cell(row, column, " ")
    book.save("policy.xlsx")
    read_policy("policy.xlsx")


def drn(line=20, lines=0, states=1, models=1):
    names = " ".join(f"r{number}" for number in range(models))
    header = f"@type: MDP\n@reward_models\n{names}\n@nr_states\n{states}\n@model\n"
    with open("model.drn", "w") as file:
        file.write(header + "state 0 ".ljust(line, "x") + "\n\taction 0\n\t\t0 : 1\n")
        for done in range(9, lines, 1000):
            file.write("\t\t0 : 0\n" * min(1000, lines - done))
        file.writelines(f"state {state}\n" for state in range(1, states))
    drqi.read_model("model.drn", 0.5)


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


def with_unused_columns(rows, columns):
    def batches(rng):
        for size in np.diff([*range(0, rows, 100_000), rows]):
            table = {name: rng.integers(2, size=size) for name in ("state", "action", "reward")}
            yield pa.record_batch(
                table | {f"x{at}": rng.integers(5, size=size) for at in range(columns)}
            )

    made = batches(np.random.default_rng(0))
    first = next(made)
    with csv.CSVWriter("log.csv", first.schema) as writer:
        for batch in chain([first], made):
            writer.write(batch)
    drqi.fit(drqi.scan_log("log.csv", endings="terminated"), **GAINS)


def metric_file(size):
    with open("metric.csv", "w") as file:
        file.write("state,next_state,distance\n")
        for state in range(size):
            file.write("".join(f"{state},{to},{abs(state - to)}\n" for to in range(size)))
    assert declarations.metric(read_metric("metric.csv"), range(size))[0, -1] == size - 1


class Limit(NamedTuple):
    """`lowered` is a value for the quick test, or 0 if the limit is no constant of drqi's.

    `gigabytes` caps the deep test of input at the limit.
    """

    row: str
    constant: str | int
    attempt: Callable[[int], object]
    lowered: int
    gigabytes: float = 1

    @property
    def value(self):
        if not self.lowered:
            return self.constant
        module, _, name = f"drqi.{self.constant}".rpartition(".")
        return getattr(import_module(module), name)


_STATES, _PAIRS, _OUTCOMES, _ROWS = (
    f"core.limits.MAX_{name}" for name in ("STATES", "PAIRS", "OUTCOMES", "SAMPLE_ROWS")
)
_TRANSITIONS, _LINEAR = "core.limits.MAX_TRANSITIONS", "learn.methods.linear_features"
LIMITS = {
    "logged states": Limit(
        "States", _STATES, lambda n: drqi.fit(logged(np.arange(n)), **GAINS), 40, 2
    ),
    "declared states": Limit(
        "States", _STATES, lambda n: drqi.fit(SMALL, states=n, actions=1, **GAINS), 40
    ),
    "actions": Limit(
        "Actions",
        "core.limits.MAX_ACTIONS",
        lambda n: drqi.fit(logged(0, np.arange(n)), **GAINS),
        40,
    ),
    "pairs": Limit("States times actions", _PAIRS, declared_pairs, 40),
    "model's pairs": Limit("States times actions", _PAIRS, model_pairs, 40, 2),
    "fractions": Limit(
        "States, or actions",
        "core.limits.MAX_FRACTIONAL_LABELS",
        lambda n: logged(np.arange(n) + 0.5),
        40,
    ),
    "rewards": Limit(
        "Distinct outcomes",
        _OUTCOMES,
        lambda n: logged(rewards=np.arange(n) / n).counted(),
        500_000,
        4,
    ),
    "moves": Limit("Distinct outcomes", _OUTCOMES, varied_moves, 10_000, 4),
    "counts": Limit("Transitions in a table", _TRANSITIONS, counted, 40),
    "curve's counts": Limit("Transitions in a table", _TRANSITIONS, curve, 40),
    "horizon": Limit(
        "Horizon",
        "core.limits.MAX_HORIZON",
        lambda n: drqi.fit(SMALL, horizon=n, method="evi", **GAINS),
        4,
    ),
    "pairs by step": Limit("Horizon times", "core.limits.MAX_PAIRS_BY_STEP", pairs_by_step, 600),
    "replayed": Limit(
        "Transitions of a table",
        "learn.methods.replay.MAX_COUNTED_ROWS",
        lambda n: counted(n, method="lcb-q"),
        40,
    ),
    "open support": Limit("Moves of the pairs", _OUTCOMES, open_support, 400, 4),
    "features": Limit("Features", f"{_LINEAR}.MAX_DIMENSION", features, 4, 2),
    "stored features": Limit("Stored features", f"{_LINEAR}.MAX_ENTRIES", stored_features, 200, 5),
    "model's horizon": Limit(
        "Horizon", "core.planner.MAX_HORIZON", lambda n: drqi.solve(COIN, horizon=n), 4
    ),
    "model's values": Limit(
        "Horizon times",
        "core.planner.MAX_ACTION_VALUES",
        lambda n: drqi.solve(loops(n // 1000 + bool(n % 1000)), horizon=1000),
        2000,
        7,  # With one action, Q, the values and the policy take 1.6 each.
    ),
    "size": Limit(
        "Size of a reward",
        "core.arrays.MAX_SIZE",
        lambda n: drqi.solve(drqi.MDP([[[1]]], [[n]], 0.5), drqi.TV(0.1)),
        40,
    ),
    "own ball": Limit(
        "Transitions under",
        "core.lowering.MAX_CONSTRAINED_OUTCOMES",
        lambda n: extremum(n, drqi, Capped(0.1)),
        40,
    ),
    "written out": Limit(
        "Transitions that L2",
        "fast.packing.MAX_ADDED",
        lambda n: extremum(n, drqi, drqi.L2(0.1), 1),
        40,
    ),
    "intervals": Limit("Bounds of", "cli.solve.MAX_DENSE_BOUNDS", dense_intervals, 40, 3),
    "reference": Limit("Rows times states", "reference.rows.MAX_OUTCOMES", many_rows, 40, 5),
    "sample": Limit("Rows of", _ROWS, lambda n: drqi.sample(COIN, n, mode="generative"), 40, 5),
    "linear sample": Limit(
        "Rows of", _ROWS, lambda n: sample_linear(random_linear_mdp(3, 2, 2, 0.5, 0), n), 40, 5
    ),
    "curve's rows": Limit("Rows of", _ROWS, lambda n: curve(n, rows=True), 40, 5),
    "random features": Limit(
        "States times actions times",
        "core.limits.MAX_RANDOM_FEATURES",
        lambda n: random_linear_mdp(sides(n)[0], 1, sides(n)[1], 0.5, 0),
        40,
        5,  # The model takes 1.6, and its constructor checks private copies.
    ),
    "runs": Limit(
        "Sizes times seeds", "proofs_checks.learning_curves.MAX_RUNS", lambda n: curve(seeds=n), 2
    ),
    "oracle": Limit("Rows in the counts", "testing.levels.whole.MAX_ROWS", oracle_input, 40, 3),
    "title": Limit("Lines above", 99, titled, 0),
    "quoted cell": Limit(
        "Characters in a quoted", "core.limits.MAX_QUOTED_CHARACTERS", quoted_cell, 40
    ),
    "nesting": Limit("Depth", "core.labels.MAX_NESTING", nested, 4),
    "workbook": Limit("Cells of", 10**8, far_cell, 0, 4),
    "DRN line": Limit("Characters in a line", "io.drn.MAX_LINE", lambda n: drn(line=n), 40),
    "DRN lines": Limit("Lines", "io.drn.MAX_LINES", lambda n: drn(lines=n), 40, 5),
    "DRN rewards": Limit(
        "Reward models",
        "io.drn.MAX_REWARDS",
        lambda n: drn(states=-(-n // min(n // 4, 100)), models=min(n // 4, 100)),
        40,
        4,
    ),
}
