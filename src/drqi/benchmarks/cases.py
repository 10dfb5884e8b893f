"""The grid of cases, and running one. A solve is named solve/MODEL/BALL/RADIUS/CENTRE/GAMMA."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path

from drqi.benchmarks import TOL, processes, queries, reading, trials
from drqi.benchmarks.answers import WrongAnswer, check_tolerance
from drqi.benchmarks.measuring import Driver, Measurement, Peer, TimedCall, in_turns, measure
from drqi.benchmarks.runs import Run
from drqi.benchmarks.workloads import Solver, Workload, make_workload, solve
from drqi.core import balls
from drqi.core.errors import InputError

BALLS = ("tv", "chi2", "kl", "likelihood", "interval")
_KINDS = balls.BALLS | {
    f"weighted-{name}": kind
    for name, kind in balls.BALLS.items()
    if issubclass(kind, balls.WeightedBall)
}
# Each of these is timed in turns with its twin.
TWINS = {
    **{name: "tv" for name in _KINDS if name not in (*BALLS, "wasserstein")},
    **{f"s-{name}": name for name, kind in _KINDS.items() if kind.is_shareable},
}
FIT_METHODS = ("tv", "kl", "likelihood")
SCALED = (("tv", "small", "plain"), ("tv", "small", "add-L"), ("kl", "small", "add-L"))
CHAINS = ("chain-1e4", "chain-1e5")

_QUICK_MODELS = ("random-1e3", "ties", "uneven", "taxi")
_TIMED_FILE_BYTES = 50_000
_FIRST_SOLVE = """
import drqi
mdp = drqi.MDP([[[0.5, 0.5]], [[0.1, 0.9]]], [[0], [1]], gamma=0.9)
answer.extend(drqi.solve(mdp, drqi.TV(0.05)).values)
"""
_LARGEST_SOLVE = """
import drqi
from drqi.simulate.worlds import random_mdp
answer.append(drqi.solve(random_mdp(10**6, 4, 10, 0.99, 0), drqi.TV(0.05), tol=1e-8).start_value)
"""
_PROCESSES = {
    "import": partial(processes.process, "import drqi", 5),
    "help": partial(processes.process, "from drqi.cli import main; main(['--help'])", 5),
    "first-solve-cached": partial(processes.process, _FIRST_SOLVE, 5),
    "first-solve-cold": partial(processes.process, _FIRST_SOLVE, 3, cold=True),
    "solve-1e6": partial(processes.process, _LARGEST_SOLVE, 3),
}


@dataclass(frozen=True)
class Benchmark:
    """`quick` cases are small enough for a test suite."""

    name: str
    prepare: Callable[[], TimedCall]
    quick: bool = False


@dataclass(frozen=True)
class SolveCase:
    model: str
    ball: str
    radius: str = "small"
    centre: str = "plain"
    gamma: float = 0.99

    @property
    def name(self) -> str:
        shape = (self.ball,) if self.ball == "nominal" else (self.ball, self.radius, self.centre)
        return "/".join(("solve", self.model, *shape, str(self.gamma)))

    def workload(self) -> Workload:
        return make_workload(self.model, self.ball, self.radius, self.centre, self.gamma)


def select(
    patterns: Sequence[str] = (),
    *,
    quick: bool = False,
    solver: Solver | None = None,
    tol: float = TOL,
    models: Path | None = None,
) -> list[Benchmark]:
    """The cases whose name contains one of `patterns`. Another solver gets the solves alone.

    models: a folder of other people's models, which adds its questions and its large files.
    """
    check_tolerance(tol)
    cases = list(_solves(solver or solve, tol))
    if solver is None:
        cases += _other_measures()
    if models is not None:
        if solver is not None or quick:
            raise InputError(
                "--models times drqi on every listed question: drop --solver and --quick"
            )
        cases[:0] = _outside(models)
    cases = [case for case in cases if case.quick or not quick]
    chosen: set[str] = set()
    for pattern in patterns:
        matches = {case.name for case in cases if fnmatchcase(case.name, f"*{pattern}*")}
        if not matches:
            raise InputError(f"no case matches {pattern!r}; `drqi bench run --list` shows them")
        chosen |= matches
    return [case for case in cases if not patterns or case.name in chosen]


def _outside(folder: Path) -> Iterator[Benchmark]:
    listed = queries.listed(folder)
    yield from (Benchmark(query.name, partial(queries.asking, query)) for query in listed)
    for file, model in {query.file: query.model for query in listed}.items():
        if file.stat().st_size >= _TIMED_FILE_BYTES:
            yield Benchmark(f"read/{model}", partial(reading.listed_file, file))


def _solves(solver: Solver, tol: float) -> Iterator[Benchmark]:
    def prepare(case: SolveCase) -> TimedCall:
        trial = trials.solving(replace(case.workload(), tol=tol), solver, _rivals(case))
        if case.ball not in TWINS:
            return trial
        twin = replace(replace(case, ball=TWINS[case.ball]).workload(), tol=tol)
        peer = Peer({TWINS[case.ball]: partial(solve, twin)}, None)
        return replace(trial, peers={"twin": lambda: peer})

    for case in dict.fromkeys(_solve_cases()):
        is_quick = case.model in _QUICK_MODELS and case.gamma == 0.99
        yield Benchmark(case.name, partial(prepare, case), is_quick)


def _solve_cases() -> Iterator[SolveCase]:
    """Model by model, so that each is built once. Only the small one gets every combination."""
    sizes, centres = ("small", "large"), ("plain", "add-L")
    yield from _basic("random-1e3", gammas=(0.99, 0.95, 0.999))
    yield from _grid("random-1e3", (*BALLS, "wasserstein"), sizes, centres)
    yield from _grid("random-1e3", ("wasserstein-line",), sizes, ("plain",))
    yield from _basic("random-1e4")
    yield from _grid("random-1e4", BALLS, ("large",), centres)
    yield from _grid("random-1e4", list(TWINS), sizes, ("plain",))
    for model in ("dense", "ties", "uneven", "taxi"):
        yield from _basic(model)
    if find_spec("icu_sepsis"):
        yield from _basic("sepsis")
    yield from _basic("ring")
    yield from (SolveCase("ring", "tv-support", gamma=gamma) for gamma in (0.95, 0.99, 0.999))
    yield from (SolveCase("ring", "nominal", gamma=gamma) for gamma in (0.95, 0.999))
    for model in CHAINS:
        yield SolveCase(model, "nominal", gamma=0.9999)
    yield SolveCase(CHAINS[0], "kl", gamma=0.9999)
    yield from (SolveCase("sparse-1e4", *shape) for shape in SCALED)
    yield from _basic("sparse-1e5")
    for model in ("sparse-1e5", "sparse-1e6"):
        yield from (SolveCase(model, *shape) for shape in SCALED)


def _basic(model: str, gammas: Sequence[float] = (0.99,)) -> list[SolveCase]:
    return [SolveCase(model, ball, gamma=gamma) for gamma in gammas for ball in ("nominal", *BALLS)]


def _grid(
    model: str, names: Sequence[str], radii: Sequence[str], centres: Sequence[str]
) -> list[SolveCase]:
    return [SolveCase(model, *shape) for shape in product(names, radii, centres)]


def _rivals(case: SolveCase) -> list[str]:
    model, is_basic = case.model, case in _basic(case.model)
    is_nominal = case.ball == "nominal"
    if model in CHAINS:
        return ["sparse-solve"] if is_nominal else []
    wanted = {
        "quantecon": is_nominal,
        "quantecon-best": is_nominal or (is_basic and model in ("random-1e4", "sparse-1e5")),
        # Elsewhere its factorisations fill in, or it cycles among tied policies.
        "quantecon-pi": is_nominal and model in ("dense", "ring"),
        "storm": case == SolveCase("random-1e3", "interval"),
    }
    return [name for name, is_wanted in wanted.items() if is_wanted]


def _other_measures() -> Iterator[Benchmark]:
    def on(kind: str, build: Callable[[Workload], TimedCall], model: str, ball: str) -> Benchmark:
        return Benchmark(f"{kind}/{model}/{ball}", lambda: build(SolveCase(model, ball).workload()))

    yield from (on("sweep", trials.sweeping, "random-1e4", ball) for ball in BALLS)
    yield on("sweep", partial(trials.against_cvxpy, warm=True), "frozenlake", "tv")
    yield on("step", trials.against_cvxpy, "frozenlake", "tv")
    yield from (on("threads", trials.threading, "sparse-1e5", ball) for ball in ("tv", "kl"))
    for model, method in product(("frozenlake", "random-1e3"), FIT_METHODS):
        yield Benchmark(f"fit/{model}/{method}", partial(trials.fitting, model, method))
    for kind, power in product(reading.WRITERS, (4, 5)):
        yield Benchmark(f"read/{kind}-1e{power}", partial(reading.random_file, kind, 10**power))
    yield from (Benchmark(f"process/{name}", prepare) for name, prepare in _PROCESSES.items())


def enter(case: Benchmark, run: Run, drive: Driver = in_turns) -> Measurement | None:
    """Measure the case, and add its record to `run`; or that it was declined, or why it failed."""
    try:
        found = measure(case.prepare(), drive)
    except Exception as error:
        kind = "wrong answer" if isinstance(error, WrongAnswer) else type(error).__name__
        run.failures[case.name] = f"{kind}: {error}"
        raise
    if found is None:
        run.declined.append(case.name)
    else:
        run.records[case.name] = found.record
    return found


def run_case(case: Benchmark, run: Run) -> str:
    """Enter the case in `run`, and describe the outcome."""
    try:
        found = enter(case, run)
    except Exception:  # One broken case must not cost the others' results.
        return run.failures[case.name]
    return "declined" if found is None else f"{1000 * found.record.seconds:.2f} ms"
