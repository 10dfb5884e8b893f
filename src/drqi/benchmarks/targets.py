"""The speed and memory that drqi aims for, read from a run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from drqi.benchmarks.cases import SolveCase
from drqi.benchmarks.runs import Record, Run

HEADER = ("Measure", "Target", "Reached", "Met")

_AGAINST_QUANTECON = {"tv": 1.2, "chi2": 2, "interval": 2, "kl": 4, "likelihood": 4}
_AGAINST_MAT_VEC = {"tv": 4, "chi2": 7, "kl": 18}


@dataclass(frozen=True)
class _Target:
    measure: str
    case: str
    read: Callable[[Record], float | None]
    limit: float
    is_floor: bool = False


def figure(number: float) -> str:
    """Three significant digits, without an exponent."""
    rounded = float(f"{number:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def target_rows(run: Run) -> list[tuple[str, str, str, str]]:
    """A row for each target that the run measured."""
    rows = []
    for target in _targets():
        reached = target.read(run.records[target.case]) if target.case in run.records else None
        if reached is not None:
            is_met = reached >= target.limit if target.is_floor else reached <= target.limit
            goal = f"{'at least' if target.is_floor else 'at most'} {figure(target.limit)}"
            rows.append((target.measure, goal, figure(reached), "yes" if is_met else "no"))
    return rows


def _targets() -> Iterator[_Target]:
    solves = [
        (model, ball, limit)
        for model in ("random-1e4", "sparse-1e5")
        for ball, limit in _AGAINST_QUANTECON.items()
    ]
    for model, ball, limit in (*solves, ("ring", "tv", 1)):
        measure = f"Solve / QuantEcon's non-robust solve: {model}, {ball}"
        yield _Target(measure, SolveCase(model, ball).name, _over("quantecon", 1), limit)
    for ball, limit in _AGAINST_MAT_VEC.items():
        measure = f"Warm sweep / mat-vec: random-1e4, {ball}"
        yield _Target(measure, f"sweep/random-1e4/{ball}", lambda record: record.ratio, limit)
    interval = SolveCase("random-1e3", "interval").name
    yield _Target("Storm / drqi: random-1e3, interval", interval, _over("storm", -1), 100, True)
    measure = "One CVXPY problem per pair / drqi: one FrozenLake sweep"
    yield _Target(measure, "sweep/frozenlake/tv", _over("cvxpy-per-pair", -1), 10_000, True)
    yield _Target("Building and solving sparse-1e6, tv: GB", "process/solve-1e6", _gigabytes, 3)
    for case, command in (("import", "import drqi"), ("help", "drqi --help")):
        yield _Target(f"`{command}`: seconds", f"process/{case}", lambda r: r.seconds, 0.5)


def _over(peer: str, power: int) -> Callable[[Record], float | None]:
    return lambda record: record.peers[peer].ratio ** power if peer in record.peers else None


def _gigabytes(record: Record) -> float | None:
    return None if record.peak_bytes is None else record.peak_bytes / 1e9
