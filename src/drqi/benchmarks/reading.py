"""Reading a model from an uncompressed file."""

import gzip
import lzma
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from drqi.benchmarks import processes, storm, trials
from drqi.benchmarks.answers import Truth
from drqi.benchmarks.measuring import Peer, TimedCall
from drqi.core.mdp import MDP
from drqi.io.models import read_model
from drqi.simulate.worlds import random_mdp

_OPENERS: dict[str, Callable[..., Any]] = {".xz": lzma.open, ".gz": gzip.open}
_ACTIONS, _SUCCESSORS = 2, 3
_TOLERANCE = 1e-9


def unpacked(file: Path, folder: Path) -> Path:
    """An uncompressed copy of a DRN file, which Storm needs."""
    plain = folder / "model.drn"
    with _OPENERS.get(file.suffix, open)(file, "rb") as packed:
        plain.write_bytes(packed.read())
    return plain


def listed_file(file: Path) -> TimedCall:
    folder = TemporaryDirectory()
    path = unpacked(file, Path(folder.name))
    return _reading(folder, path, read_model(path, 1))


def random_file(kind: str, n_states: int) -> TimedCall:
    folder, mdp = TemporaryDirectory(), random_mdp(n_states, _ACTIONS, _SUCCESSORS, 1, 0)
    return _reading(folder, _written(mdp, Path(folder.name, f"model.{kind}")), mdp)


def _reading(folder: TemporaryDirectory[str], path: Path, expected: MDP) -> TimedCall:
    small = _written(random_mdp(9, 2, 2, 1, 0), path.with_stem("small"))
    # The small file loads the libraries, whose memory is not the model's.
    scripts = [f"import drqi; drqi.read_model({str(file)!r}, 1)" for file in (small, path)]
    truth = Truth(_outline(expected), np.full(3, _TOLERANCE))

    def run() -> Any:
        # Naming the folder here keeps it for as long as the case lives.
        return _outline(read_model(Path(folder.name, path.name), 1))

    def by_storm() -> Peer:
        count = {"default": lambda: storm.read(path).nr_states}
        return Peer(count, 0, lambda theirs, ours: abs(theirs - ours[0]))

    has_peer = path.suffix == ".drn" and expected.intervals is None and find_spec("stormpy")
    return replace(
        trials.on(expected, run),
        yardstick=lambda: path.read_bytes().splitlines(),
        yardstick_name="splitting the lines",
        tolerance=_TOLERANCE,
        check=truth.check,
        peers={"storm": by_storm} if has_peer else {},
        peak=partial(processes.added_peak, *scripts),
    )


def _outline(mdp: MDP) -> Any:
    """Three numbers that do not depend on the order of the states."""
    weights = mdp.table.weights
    return np.array([mdp.n_states, len(weights), weights @ weights / len(weights)])


def _written(mdp: MDP, path: Path) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(WRITERS[path.suffix[1:]](mdp))
    return path


def _rows(mdp: MDP) -> Iterator[tuple[int, int, float, Iterator[tuple[int, float]]]]:
    """Each state and action with its reward, and its next states with their probabilities."""
    table = mdp.table
    columns, weights = table.columns.tolist(), table.weights.tolist()
    for row, reward in enumerate(mdp.rewards.ravel().tolist()):
        part = slice(table.indptr[row], table.indptr[row + 1])
        yield *divmod(row, mdp.n_actions), reward, zip(columns[part], weights[part], strict=True)


def _drn(mdp: MDP) -> Iterator[str]:
    yield "@type: MDP\n@value_type: double\n@parameters\n\n@reward_models\npay\n"
    yield f"@nr_states\n{mdp.n_states}\n@nr_choices\n{mdp.table.n_rows}\n@model\n"
    for state, action, reward, moves in _rows(mdp):
        if action == 0:
            yield f"state {state} [0]{'' if state else ' init'}\n"
        yield f"\taction {action} [{reward}]\n"
        yield from (f"\t\t{target} : {probability}\n" for target, probability in moves)


def _csv(mdp: MDP) -> Iterator[str]:
    yield "state,action,next_state,probability,reward\n"
    for state, action, reward, moves in _rows(mdp):
        yield from (f"{state},{action},{target},{p},{reward}\n" for target, p in moves)


WRITERS = {"drn": _drn, "csv": _csv}
