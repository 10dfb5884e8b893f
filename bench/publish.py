"""Make a saved run the baseline, and rewrite the tables of docs/development/benchmarks.md from it.

Usage: python bench/publish.py RUN.json ..., where several are parts of one run on one machine.
"""

import re
import sys
from pathlib import Path
from statistics import geometric_mean

from drqi.benchmarks.cases import BALLS, CHAINS, SCALED, TWINS, SolveCase, select
from drqi.benchmarks.runs import OWN_SOLVER, read_run, write_run
from drqi.benchmarks.targets import HEADER, figure, target_rows
from drqi.core.errors import InputError
from drqi.io.outputs import atomic_path

BASELINE = Path(__file__).with_name("baseline.json")
PAGE = Path(__file__).parents[1] / "docs/development/benchmarks.md"
OUTSIDE_MODELS = ("taxi/", "sepsis/")
# The same work at growing sizes.
GROWTH = {
    "wlan-2 and wlan-4: max time": [f"query/wlan-{size}/max/time/sent" for size in (2, 4)],
    "Reading wlan-2 and wlan-4": ["read/wlan-2", "read/wlan-4"],
    "Reading a random model as DRN": ["read/drn-1e4", "read/drn-1e5"],
    "Reading a random model as CSV": ["read/csv-1e4", "read/csv-1e5"],
    "The chain": [SolveCase(model, "nominal", gamma=0.9999).name for model in CHAINS],
} | {
    f"sparse: {shape[0]}, {shape[2]}": [SolveCase(f"sparse-1e{n}", *shape).name for n in (4, 5, 6)]
    for shape in SCALED
}


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def conditions(run):
    versions = ", ".join(f"{name} {number}" for name, number in run.versions.items())
    machine = "{cpu}, {cores} cores, {system}".format(**run.machine)
    return f"Measured by `make bench` on {run.time:%Y-%m-%d}: {machine}; {versions}."


def targets(run):
    return table(HEADER, target_rows(run))


def family(run, prefix):
    """The records whose names begin so, by the rest of their names."""
    return {n.removeprefix(prefix): r for n, r in run.records.items() if n.startswith(prefix)}


def queries(run):
    asked = family(run, "query/")
    timed = {name: record for name, record in asked.items() if record.peers}
    rows = [
        (
            name.partition("/")[0],
            " ".join(name.split("/")[1:]).replace("=", " "),
            figure(1000 * record.seconds),
            figure(record.peers["storm-best"].ratio),
            record.peers["storm-best"].setting,
            figure(record.peers["storm-sound"].ratio),
        )
        for name, record in timed.items()
    ]
    best, sound = (
        figure(geometric_mean(record.peers[peer].ratio for record in timed.values()))
        for peer in ("storm-best", "storm-sound")
    )
    header = ("Model", "Question", "ms", "/ Storm's best", "Its setting", "/ Storm's best sound")
    return (
        f"drqi matches the listed answer to a relative 1e-6 on all {len(asked)} questions. "
        f"Of these, {len(timed)} are about models with more than 20,000 states:\n\n"
        + table(header, [*rows, ("**Geometric mean**", "", "", f"**{best}**", "", f"**{sound}**")])
    )


def beside_peers(run, is_outside):
    def cell(record, *names):
        seen = [record.peers[name] for name in names if name in record.peers]
        fastest = max(seen, key=lambda peer: peer.ratio, default=None)
        return f"{figure(fastest.ratio)} ({fastest.setting})" if fastest else ""

    rows = [
        (
            *name.split("/")[::2],
            figure(1000 * record.seconds),
            cell(record, "quantecon"),
            cell(record, "quantecon-best", "quantecon-pi"),
        )
        for name, record in family(run, "solve/").items()
        if "quantecon" in record.peers and name.startswith(OUTSIDE_MODELS) == is_outside
    ]
    return table(("Model", "Gamma", "ms", "/ QuantEcon's default", "/ QuantEcon's best"), rows)


def environments(run):
    return beside_peers(run, True)


def nominal(run):
    return beside_peers(run, False)


def peers(run):
    rows = [
        (
            name,
            peer,
            "**peer**" if seen.ratio > 1 else "drqi",
            figure(max(seen.ratio, 1 / seen.ratio)),
        )
        for name, record in run.records.items()
        for peer, seen in record.peers.items()
        if not peer.startswith(("quantecon", "storm-", "twin"))
    ]
    return table(("Case", "Peer", "Faster", "By a factor of"), rows)


def solves(run):
    cells = {}
    for name, record in run.records.items():
        kind, model, *rest = name.split("/")
        if kind == "solve" and rest[0] not in TWINS:
            ball, *shape, gamma = rest
            ball, _, variant = ball.partition("-")
            key = (f"{model} ({variant})" if variant else model, gamma, *(shape or SCALED[0][1:]))
            sweeps = record.counts["sweeps"]
            cells.setdefault(key, {})[ball] = f"{figure(1000 * record.seconds)} ({sweeps})"
    balls = ("nominal", *BALLS, "wasserstein")
    rows = [(*key, *(row.get(ball, "") for ball in balls)) for key, row in cells.items()]
    return table(("Model", "Gamma", "Radius", "Centre", *balls), rows)


def twins(run):
    def cells(ball, size):
        record = run.records[SolveCase("random-1e4", ball, size).name]
        return figure(1000 * record.seconds), figure(record.peers["twin"].ratio)

    rows = [
        (ball, twin, *cells(ball, "small"), *cells(ball, "large"))
        for ball, twin in TWINS.items()
        if SolveCase("random-1e4", ball).name in run.records
    ]
    return table(("Set", "Twin", "Small radius: ms", "/ twin", "Large: ms", "/ twin"), rows)


def scaling(run):
    def cell(record):
        costs = (1e9 * record.seconds, record.peak_bytes)
        time, memory = (figure(cost / record.nonzeros) for cost in costs)
        return f"{figure(record.nonzeros)}: {time} ns, {memory} B"

    rows = []
    for title, names in GROWTH.items():
        cells = [cell(run.records[name]) for name in names if name in run.records]
        rows.append((title, *cells, *[""] * (3 - len(cells))))
    return table(("Work", "Small", "About 10 times that", "100 times"), rows)


def others(run):
    rows = [
        (
            name,
            figure(1000 * record.seconds),
            f"{figure(record.ratio)} x {record.yardstick}",
            "" if record.peak_bytes is None else figure(record.peak_bytes / 1e6),
        )
        for name, record in run.records.items()
        if not name.startswith(("solve/", "query/", "read/"))
    ]
    return table(("Case", "ms", "Against its yardstick", "Peak MB"), rows)


SECTIONS = {
    part.__name__: part
    for part in (
        conditions,
        queries,
        environments,
        targets,
        nominal,
        peers,
        solves,
        twins,
        scaling,
        others,
    )
}


def filled(page, run):
    """The page with each block between <!-- NAME --> and <!-- end --> written anew."""
    return re.sub(
        r"<!-- (\w+) -->\n.*?<!-- end -->",
        lambda block: f"<!-- {block[1]} -->\n{SECTIONS[block[1]](run)}\n<!-- end -->",
        page,
        flags=re.DOTALL,
    )


def joined(paths):
    run, *more = map(read_run, paths)
    for part in more:
        if (part.solver, part.machine, part.versions) != (run.solver, run.machine, run.versions):
            raise InputError("the parts of a run must have the same solver, machine and versions")
        run.records |= part.records
        run.failures |= part.failures
    return run


def publish(paths):
    run = joined(paths)
    missing = [case.name for case in select(quick=True) if case.name not in run.records]
    if run.solver != OWN_SOLVER or run.failures or missing:
        raise InputError("the run must be of drqi, with every quick case and no failure")
    if not any("storm-best" in record.peers for record in run.records.values()):
        raise InputError("the run lacks the outside figures: install stormpy, and pass MODELS")
    page = filled(PAGE.read_text(encoding="utf-8"), run)
    with atomic_path(PAGE) as draft:
        draft.write_text(page, encoding="utf-8")
        write_run(run, BASELINE)
    print(f"wrote {BASELINE} and {PAGE}: {len(run.records)} cases")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    try:
        publish(map(Path, sys.argv[1:]))
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
