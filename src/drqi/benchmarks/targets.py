"""The speed and memory that drqi aims for, read from a run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import geometric_mean

from drqi.benchmarks.cases import CHAINS, TWINS, SolveCase
from drqi.benchmarks.runs import Record, Run

HEADER = ("Measure", "Target", "Reached", "Met")

_AGAINST_QUANTECON = {"tv": 1.5, "chi2": 1.5, "kl": 2.5, "likelihood": 2.5}
_AGAINST_MAT_VEC = {"tv": 4, "chi2": 7, "kl": 18}


@dataclass(frozen=True)
class _Target:
    """`cases` names one case or, ending in a slash, a family whose figures `combine` makes one."""

    measure: str
    cases: str
    read: Callable[[Record], float | None]
    limit: float
    is_floor: bool = False
    combine: Callable[[list[float]], float] = max

    def reached(self, run: Run) -> float | None:
        is_family = self.cases.endswith("/")
        figures = [
            found
            for name, record in run.records.items()
            if (name.startswith(self.cases) if is_family else name == self.cases)
            and (found := self.read(record)) is not None
        ]
        return self.combine(figures) if figures else None


def figure(number: float) -> str:
    """Three significant digits, without an exponent."""
    rounded = float(f"{number:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def target_rows(run: Run) -> list[tuple[str, str, str, str]]:
    """A row for each target that the run measured."""
    rows = []
    for target in _targets():
        if (reached := target.reached(run)) is not None:
            is_met = reached >= target.limit if target.is_floor else reached <= target.limit
            goal = f"{'at least' if target.is_floor else 'at most'} {figure(target.limit)}"
            rows.append((target.measure, goal, figure(reached), "yes" if is_met else "no"))
    return rows


def _targets() -> Iterator[_Target]:
    measure, storm = "Query / Storm at its best, above 20,000 states", _over("storm-best")
    yield _Target(f"{measure}: geometric mean", "query/", storm, 1.5, combine=geometric_mean)
    yield _Target(f"{measure}: the worst", "query/", storm, 5)
    for model in ("taxi", "sepsis", "ties", "uneven", "ring"):
        measure = f"Non-robust solve / QuantEcon at its default k: {model}"
        yield _Target(measure, SolveCase(model, "nominal").name, _over("quantecon"), 1.5)
    for model in ("random-1e4", "sparse-1e5"):
        for ball, limit in _AGAINST_QUANTECON.items():
            measure = f"Robust solve / QuantEcon's non-robust one at its best k: {model}, {ball}"
            yield _Target(measure, SolveCase(model, ball).name, _over("quantecon-best"), limit)
    for ball, twin in TWINS.items():
        measure = f"Solve / drqi's with {twin}, at the worse of two radii: random-1e4, {ball}"
        limit = 5 if ball.startswith("s-") else 2
        yield _Target(measure, f"solve/random-1e4/{ball}/", _over("twin"), limit)
    chain = SolveCase(CHAINS[0], "nominal", gamma=0.9999).name
    yield _Target(f"Solve / one sparse solve: {CHAINS[0]}", chain, _over("sparse-solve"), 10)
    for ball, limit in _AGAINST_MAT_VEC.items():
        measure = f"Warm sweep / mat-vec: random-1e4, {ball}"
        yield _Target(measure, f"sweep/random-1e4/{ball}", lambda record: record.ratio, limit)
    measure = "One CVXPY problem per pair / drqi: one FrozenLake sweep"
    yield _Target(measure, "sweep/frozenlake/tv", _over("cvxpy-per-pair", -1), 10_000, True)
    yield _Target("Building and solving sparse-1e6, tv: GB", "process/solve-1e6", _gigabytes, 3)
    for case, command in (("import", "import drqi"), ("help", "drqi --help")):
        yield _Target(f"`{command}`: seconds", f"process/{case}", lambda r: r.seconds, 0.5)


def _over(peer: str, power: int = 1) -> Callable[[Record], float | None]:
    return lambda record: record.peers[peer].ratio ** power if peer in record.peers else None


def _gigabytes(record: Record) -> float | None:
    return None if record.peak_bytes is None else record.peak_bytes / 1e9
