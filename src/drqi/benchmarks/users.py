"""A user's solver on a user's problem, made ready to run."""

import inspect
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from drqi import fast
from drqi.benchmarks.answers import Truth, prove
from drqi.benchmarks.measuring import TimedCall
from drqi.benchmarks.trials import on
from drqi.core.balls import Ball
from drqi.core.errors import InputError
from drqi.core.mdp import MDP
from drqi.core.rectangular import SRectangular

_SECONDS_PER_TEST = 1.0


def solving(
    solver: Callable[..., Any],
    mdp: MDP,
    ball: Ball | SRectangular | None,
    accuracy: dict[str, float],
    question: dict[str, Any],
) -> TimedCall:
    """`accuracy` and `question` hold further arguments of `drqi.solve`."""
    if not callable(solver) or not isinstance(mdp, MDP):
        given = f"{type(solver).__name__} and {type(mdp).__name__}"
        raise InputError(f"drqi_benchmark takes a function and a drqi.MDP, not {given}")
    truth = prove(partial(fast.solve, mdp, ball, **question), **accuracy)
    first_step = Truth(truth.values[0], truth.allowance[0]) if truth.values.ndim == 2 else truth
    arguments = (mdp,) if ball is None and _takes_one_argument(solver) else (mdp, ball)
    trial = on(mdp, partial(solver, *arguments))
    asked = _outline([mdp.gamma, mdp.allowed, mdp.table.ends, ball, question])
    return replace(
        trial,
        problem=f"{trial.problem}/{zlib.crc32(asked.encode()):08x}",
        tolerance=float(truth.allowance.max()),
        check=lambda values: (first_step if values.ndim == 1 else truth).check(values),
        budget=_SECONDS_PER_TEST,
    )


def _takes_one_argument(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except (TypeError, ValueError):  # A compiled function may have no signature.
        return False
    return True


def _outline(thing: Any) -> str:
    """Text that changes with the thing's content, but not with its last bits or its address."""
    if isinstance(thing, np.ndarray) and thing.dtype.kind in "biuf":
        return f"{thing.shape} {thing.ravel() @ np.sqrt(np.arange(1, thing.size + 1)):.6g}"
    if isinstance(thing, sparse.csr_array):
        return _outline([thing.data, thing.indices])
    if isinstance(thing, list | tuple):
        return " ".join(map(_outline, thing))
    if isinstance(thing, set | frozenset):
        return _outline(sorted(map(_outline, thing)))
    if isinstance(thing, dict):
        return _outline({_outline(item) for item in thing.items() if str(item[0])[:1] != "_"})
    if hasattr(thing, "__dict__"):
        return _outline([type(thing).__name__, vars(thing)])
    return str(thing)
