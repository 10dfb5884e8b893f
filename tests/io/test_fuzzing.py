"""Whatever is done to a sound file, reading it gives a result or an InputError.

DRQI_FUZZ_SECONDS=600 gives each parser that much processor time, from a fresh seed.
"""

import io
import json
import os
import random
import time
from copy import deepcopy
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from tests.core import drn_files
from tests.depth import IS_DEEP

import drqi
from drqi.io.policies import read_policy
from drqi.io.tables import cells
from drqi.io.tables.table import write_table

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


DRN_PIECES = [
    *'[]",:/@-.e \n\r\t\0\udcff019',
    "state ",
    "action ",
    "9" * 400,
    "1e999",
    "nan",
    "init",
]
RESULTS = sorted(Path(__file__).parents[1].glob("learn/logs/stored/*.json"))
JSON_VALUES = [None, True, 0, -1, 2.5, 10**400, float("nan"), "", "x", [], [[]], {}, {"a": None}]
COLUMNS = {"state": ["a", "b", "a"], "action": [0, 1, 0], "reward": [0.5, 1, 2], "done": [0, 0, 1]}


def damaged(text, rng, pieces=PIECES):
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, other = rng.randrange(len(text) + 1), rng.randrange(len(text) + 1)
        piece = rng.choice(
            [rng.choice(pieces), text[other : other + rng.choice([1, 4, 40])], text[:0]]
        )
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


def drn(rng, folder):
    text = rng.choice([drn_files.MODEL, drn_files.random_file(rng.randrange(100))[0]])
    content = damaged(text, rng, DRN_PIECES).encode(errors="surrogateescape")
    (folder / "model.drn").write_bytes(content)
    drqi.read_model(folder / "model.drn", 1)


def with_one_part_changed(part, rng):
    if not isinstance(part, dict | list) or not part or rng.random() < 0.1:
        return deepcopy(rng.choice(JSON_VALUES))
    key = rng.choice(list(part) if isinstance(part, dict) else range(len(part)))
    if rng.random() < 0.1:
        del part[key]
    else:
        part[key] = with_one_part_changed(part[key], rng)
    return part


def results(rng, folder):
    document = json.loads(rng.choice(RESULTS).read_bytes())
    for _ in range(rng.choice([1, 1, 3])):
        document = with_one_part_changed(document, rng)
    (folder / "result.json").write_text(json.dumps(document))
    drqi.load(folder / "result.json")


@cache
def binary_files(folder):
    workbook, archive, book = io.BytesIO(), io.BytesIO(), openpyxl.Workbook()
    for row in (list(COLUMNS), *zip(*COLUMNS.values(), strict=True)):
        book.active.append(row)
    book.save(workbook)
    np.savez(archive, **COLUMNS)
    contents = {"xlsx": workbook.getvalue(), "npz": archive.getvalue()}
    for suffix in ("parquet", "feather", "arrows", "csv.gz", "csv.xz", "csv.zst"):
        write_table(
            {name: np.array(cells) for name, cells in COLUMNS.items()}, folder / f"t.{suffix}"
        )
        contents[suffix] = (folder / f"t.{suffix}").read_bytes()
    return list(contents.items())


def binary(rng, folder):
    suffix, content = rng.choice(binary_files(folder))
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 4])):
        content[rng.randrange(len(content))] = rng.choice([0, 1, 127, 255, rng.randrange(256)])
    (folder / f"t.{suffix}").write_bytes(content[: rng.choice([None] * 9 + [len(content) // 2])])
    drqi.read_log(folder / f"t.{suffix}")


ROUNDS = {
    delimited: 80,
    json_lines: 4,
    times: 80,
    single_cells: 80,
    drn: 200,
    results: 80,
    binary: 8,
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("parse", ROUNDS)
def test_only_input_errors(parse, tmp_path):
    first, end = random.getrandbits(40) if SECONDS else 0, time.process_time() + SECONDS
    refused = 0
    for seed in count(first):
        if seed - first >= ROUNDS[parse] * (25 if IS_DEEP else 1) and time.process_time() > end:
            break
        try:
            parse(random.Random(seed), tmp_path)
        except drqi.InputError:
            refused += 1
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    print(f"{parse.__name__}: {seed - first:,} inputs, {refused:,} refused")
