"""Make a saved run the baseline, and rewrite the tables of docs/development/benchmarks.md from it.

Usage: python bench/publish.py RUN.json
"""

import re
import sys
from pathlib import Path

from drqi.benchmarks.cases import BALLS, SCALED, SolveCase, select
from drqi.benchmarks.runs import OWN_SOLVER, read_run, write_run
from drqi.benchmarks.targets import HEADER, figure, target_rows
from drqi.core.errors import InputError
from drqi.io.outputs import atomic_path

BASELINE = Path(__file__).with_name("baseline.json")
PAGE = Path(__file__).parents[1] / "docs/development/benchmarks.md"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def conditions(run):
    versions = ", ".join(f"{name} {number}" for name, number in run.versions.items())
    machine = "{cores} cores of an {cpu}, {system}".format(**run.machine)
    return f"Measured by `make bench` on {run.time:%Y-%m-%d}: {machine}; {versions}."


def targets(run):
    return table(HEADER, target_rows(run))


def peers(run):
    rows = [
        (name, peer, seen)
        for name, record in run.records.items()
        for peer, seen in record.peers.items()
        if seen.difference is not None
    ]
    return table(
        ("Case", "Peer", "Faster", "By a factor of", "Answers differ by"),
        [
            (
                name.removeprefix("solve/"),
                peer,
                "**peer**" if seen.ratio > 1 else "drqi",
                figure(max(seen.ratio, 1 / seen.ratio)),
                f"{seen.difference:.0e}",
            )
            for name, peer, seen in rows
        ],
    )


def solves(run):
    cells = {}
    for name, record in run.records.items():
        kind, model, *rest = name.split("/")
        if kind == "solve":
            ball, *shape, gamma = rest
            ball, _, variant = ball.partition("-")
            key = (f"{model} ({variant})" if variant else model, gamma, *(shape or SCALED[0][1:]))
            sweeps = record.counts["sweeps"]
            cells.setdefault(key, {})[ball] = f"{figure(1000 * record.seconds)} ({sweeps})"
    balls = ("nominal", *BALLS, "wasserstein")
    rows = [(*key, *(row.get(ball, "") for ball in balls)) for key, row in cells.items()]
    return table(("Model", "Gamma", "Radius", "Centre", *balls), rows)


def scaling(run):
    def cell(record):
        costs = (1e9 * record.seconds, record.peak_bytes)
        return "{} ns, {} B, {} mat-vecs".format(
            *(figure(cost / record.nonzeros) for cost in costs), figure(record.ratio)
        )

    rows = []
    for shape in SCALED:
        names = (SolveCase(f"sparse-1e{power}", *shape).name for power in (4, 5, 6))
        cells = [cell(run.records[name]) if name in run.records else "" for name in names]
        rows.append((f"{shape[0]}, {shape[2]}", *cells))
    return table(("Ball and centre", "10,000 states", "100,000 states", "1,000,000 states"), rows)


def others(run):
    rows = [
        (
            name,
            figure(1000 * record.seconds),
            f"{figure(record.ratio)} x {record.yardstick}",
            "" if record.peak_bytes is None else figure(record.peak_bytes / 1e6),
        )
        for name, record in run.records.items()
        if not name.startswith("solve/")
    ]
    return table(("Case", "ms", "Against its yardstick", "Peak MB"), rows)


SECTIONS = {part.__name__: part for part in (conditions, targets, peers, solves, scaling, others)}


def filled(page, run):
    """The page with each block between <!-- NAME --> and <!-- end --> written anew."""
    return re.sub(
        r"<!-- (\w+) -->\n.*?<!-- end -->",
        lambda block: f"<!-- {block[1]} -->\n{SECTIONS[block[1]](run)}\n<!-- end -->",
        page,
        flags=re.DOTALL,
    )


def publish(path):
    run = read_run(path)
    missing = [case.name for case in select(quick=True) if case.name not in run.records]
    if run.solver != OWN_SOLVER or run.failures or missing:
        raise InputError(f"{path} must be a run of drqi, with every quick case and no failure")
    page = filled(PAGE.read_text(encoding="utf-8"), run)
    with atomic_path(PAGE) as draft:
        draft.write_text(page, encoding="utf-8")
        write_run(run, BASELINE)
    print(f"wrote {BASELINE} and {PAGE}: {len(run.records)} of {len(select())} cases")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        publish(Path(sys.argv[1]))
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
