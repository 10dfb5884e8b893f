"""Questions about other people's models, from a folder that lists them with their answers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import numpy as np

from drqi import fast
from drqi.benchmarks import storm, trials
from drqi.benchmarks.answers import Truth
from drqi.benchmarks.measuring import Peer, TimedCall
from drqi.benchmarks.reading import unpacked
from drqi.core.errors import InputError, choose
from drqi.core.mdp import MDP
from drqi.core.objectives import Reach, RewardUntil
from drqi.io.models import read_model
from drqi.io.tables.blocks import Block
from drqi.io.tables.table import Table

RTOL = 1e-6
LISTING = "answers.csv"
_OPTIONAL = ("avoid", "reward", "nature", "horizon")
# In a smaller model both sides take little more than the time of the call itself.
_PEERED_STATES = 20_000


@dataclass(frozen=True)
class Query:
    """A row of the listing. Without a `reward` it asks for the probability of the `target`."""

    file: Path
    target: str
    agent: str
    answer: float
    avoid: str
    reward: str
    nature: str
    horizon: int | None

    @property
    def model(self) -> str:
        return self.file.name.partition(".drn")[0]

    @property
    def name(self) -> str:
        conditions = {"avoid": self.avoid, "nature": self.nature, "horizon": self.horizon}
        asked = (self.agent, self.reward or "probability", self.target)
        given = (f"{key}={value}" for key, value in conditions.items() if value not in ("", None))
        return "/".join(("query", self.model, *asked, *given))

    @property
    def formula(self) -> str:
        """The question in the model checkers' language."""
        operator = f'R{{"{self.reward}"}}' if self.reward else "P"
        until = f'!"{self.avoid}" U' if self.avoid else "F"
        return f'{operator}{self.agent}=? [{until} "{self.target}"]'

    def arguments(self) -> dict[str, Any]:
        """The question as keywords of `drqi.solve`."""
        minimize = self.agent == "min"
        reward = None if self.reward == "(unnamed)" else self.reward
        objective = (
            RewardUntil(self.target, reward=reward, minimize=minimize)
            if self.reward
            else Reach(self.target, avoid=self.avoid or None, minimize=minimize)
        )
        nature = "best" if self.nature == self.agent else "worst"
        return {"objective": objective, "nature": nature, "horizon": self.horizon, "rtol": RTOL}


def listed(folder: Path) -> list[Query]:
    path = folder / LISTING
    if not path.is_file():
        raise InputError(f"{folder} has no {LISTING}, which lists the models and their questions")
    table = Table(path, ("file", "target", "agent", "answer"), _OPTIONAL)
    texts = dict.fromkeys(("file", "target", "agent"), Block.labels)
    texts |= dict.fromkeys(_OPTIONAL, partial(Block.labels, may_lack=True))
    queries: dict[str, Query] = {}
    for row, answer, *cells in table.records(answer=Block.numbers, **texts):
        try:
            query = _query(folder, answer, *("" if cell is None else str(cell) for cell in cells))
        except InputError as error:
            raise table.fault(row, str(error)) from None
        if queries.setdefault(query.name, query) is not query:
            raise table.fault(row, f"an earlier row is also {query.name}")
    return list(queries.values())


def _query(folder: Path, answer: float, *cells: str) -> Query:
    file, target, agent, avoid, reward, nature, horizon = cells
    choose(agent, "agent", ("min", "max"))
    choose(nature or None, "nature", ("min", "max", None))
    if avoid and reward:
        raise InputError("avoid goes with a probability, not with a reward")
    if horizon and not horizon.isdecimal():
        raise InputError(f"horizon must be a whole number, not {horizon!r}")
    if not (folder / file).is_file():
        raise InputError(f"{folder / file} is not a file")
    steps = int(horizon) if horizon else None
    return Query(folder / file, target, agent, answer, avoid, reward, nature, steps)


@lru_cache(maxsize=1)
def _model(file: Path) -> MDP:
    return read_model(file, gamma=1)


@lru_cache(maxsize=1)
def _storms_model(file: Path) -> Any:
    with TemporaryDirectory() as folder:
        return storm.read(unpacked(file, Path(folder)))


def asking(query: Query) -> TimedCall:
    mdp, arguments = _model(query.file), query.arguments()

    def run() -> SimpleNamespace:
        solution = fast.solve(mdp, mdp.intervals, **arguments)
        return SimpleNamespace(values=[solution.start_value], sweeps=solution.sweeps)

    def by_storm(only_sound: bool) -> Peer:
        model = _storms_model(query.file)
        return storm.on_query(model, query.formula, query.answer, RTOL, only_sound=only_sound)

    peers: dict[str, Callable[[], Peer]] = {}
    is_plain = mdp.intervals is None and query.horizon is None
    if mdp.n_states > _PEERED_STATES and is_plain and find_spec("stormpy"):
        peers = {"storm-best": partial(by_storm, False), "storm-sound": partial(by_storm, True)}
    tolerance = RTOL * abs(query.answer)
    published = Truth(np.array([query.answer]), np.array([tolerance]))
    return replace(trials.on(mdp, run), tolerance=tolerance, check=published.check, peers=peers)
