"""Whatever is done to a sound file, reading it gives a result or an InputError.

DRQI_FUZZ_SECONDS=600 searches for that long with each parser, from a fresh seed.
"""

import os
import random
import time
from contextlib import suppress
from itertools import count

import pytest
from tests.depth import IS_DEEP

import drqi
from drqi.io.policies import read_policy
from drqi.io.tables import cells

SECONDS = float(os.environ.get("DRQI_FUZZ_SECONDS", 0))
PIECES = [
    *"\"',;\t| \n\r\0()[]{}:/%.-+eE0129\\=\ufeff\u2212\u00a0\u0663\u00b2\x85",
    *("\r\n", '""', "nan", "inf", "1e999", "9" * 30, "0x" + "f" * 4000, "9" * 5000, "(" * 40),
    *(
        "True",
        "null",
        "state",
        "count",
        "time",
        "step",
        "done",
        "PM",
        "Z",
        "Feb",
        "0000",
        "\\ud800",
    ),
]
LOG = """A title

episode,step,state,action,reward,next_state,terminated,timestamp,note
p1,0,"(1, 'a')",go,0.5,7,0,2024-06-11 12:00,"a
b"
p1,1,7,'=x,"1,234.5",,TRUE,2024-06-11 12:01,
p2,0,7,go,1/3,7,no,2024-06-11 11:00,x
"""
BARE = "state;action;reward;time;done\n3,0;a;50%;3;0\n1,0;b;0,5;2,5;1\n2,0;a;1;1;0\n"
MODEL = "state\taction\tnext_state\tprobability\treward\na\t0\ta\t1/2\t1\na\t0\tb\t50%\t-2\n"
POLICY = "step|state|action|probability\n0|a|x|0.25\n0|a|y|0.75\n1|a|x|1\n"
JSON = '{"state": [1, {"a": 2}], "action": "x", "reward": 0.5, "done": true, "time": 5}\n' * 2
TIMES = [
    *("2024-06-11T12:00:00.5+02:00", "6/11/2024 1:05 PM", "13.06.2024 12:00:59", "11-Jun-2024"),
    *("Jun 11, 2024 12:00 UTC", "1718107200", "2,5", "2024-06-11"),
]
CELLS = ["1.234,5", "-3 / 2", "12.5 %", "(1, ('a', 0.5))", "'=x", "1e+05", "007", "True"]


def damaged(text, rng):
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, other = rng.randrange(len(text) + 1), rng.randrange(len(text) + 1)
        piece = rng.choice([rng.choice(PIECES), text[other : other + rng.choice([1, 4, 40])], ""])
        text = text[:at] + piece + text[at + rng.choice([0, 0, 1, 3]) :]
    return text


def delimited(rng, folder):
    readers = {LOG: drqi.read_log, BARE: drqi.read_log, POLICY: read_policy}
    text, read = rng.choice([*readers.items(), (MODEL, lambda path: drqi.read_model(path, 0.9))])
    (folder / "table.csv").write_bytes(damaged(text, rng).encode())
    read(folder / "table.csv")


def json_lines(rng, folder):
    (folder / "table.jsonl").write_bytes(damaged(JSON, rng).encode())
    drqi.read_log(folder / "table.jsonl")


def times(rng, _):
    text, name = rng.choice(TIMES), rng.choice(["time", "when"])
    table = {"state": [0, 1, 0], "action": [0] * 3, "reward": [0] * 3}
    table |= {"episode": [0, 0, 1]} if rng.random() < 0.5 else {}
    table[name] = [damaged(text, rng) if rng.random() < 0.5 else text for _ in range(3)]
    drqi.read_log(table, columns={"time": name} if name == "when" else None)


def single_cells(rng, _):
    for text in (damaged(cell, rng) for cell in CELLS):
        assert isinstance(cells.read_quantity(text), float)
        cells.read_flag(text), cells.decimal_mark(text)
        label = cells.read_label(text)
        assert label is None or cells.read_label(cells.spell_label(label)) == label


@pytest.mark.parametrize(
    ("parse", "rounds"), [(delimited, 80), (json_lines, 4), (times, 80), (single_cells, 80)]
)
def test_only_input_errors(parse, rounds, tmp_path):
    first, end = random.getrandbits(40) if SECONDS else 0, time.monotonic() + SECONDS
    for seed in count(first):
        if seed - first >= rounds * (25 if IS_DEEP else 1) and time.monotonic() > end:
            break
        try:
            with suppress(drqi.InputError):
                parse(random.Random(seed), tmp_path)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    print(f"{parse.__name__}: {seed - first:,} inputs")
