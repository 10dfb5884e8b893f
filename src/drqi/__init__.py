"""Offline reinforcement learning with distributionally robust guarantees.

Each name is imported when first used, so `import drqi` loads no numerical library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from drqi.core.balls import KL, TV, Ball, ChiSquare, Interval, Likelihood, Wasserstein
    from drqi.core.errors import InputError, SolverError
    from drqi.core.log import Log
    from drqi.core.mdp import MDP
    from drqi.fast import bellman, best_case, evaluate, solve, worst_case
    from drqi.io.logs import read_log, scan_log
    from drqi.io.models import from_gymnasium, read_model
    from drqi.learn.certifying import certify
    from drqi.learn.fitting import fit
    from drqi.learn.loading import load
    from drqi.simulate.sampling import sample

__version__ = "0.1.0"

__all__ = [
    "KL",
    "MDP",
    "TV",
    "Ball",
    "ChiSquare",
    "InputError",
    "Interval",
    "Likelihood",
    "Log",
    "SolverError",
    "Wasserstein",
    "bellman",
    "best_case",
    "certify",
    "evaluate",
    "fit",
    "from_gymnasium",
    "load",
    "read_log",
    "read_model",
    "sample",
    "scan_log",
    "solve",
    "worst_case",
]

_HOMES = {
    "core.balls": ("KL", "TV", "Ball", "ChiSquare", "Interval", "Likelihood", "Wasserstein"),
    "core.errors": ("InputError", "SolverError"),
    "core.log": ("Log",),
    "core.mdp": ("MDP",),
    "fast": ("bellman", "best_case", "evaluate", "solve", "worst_case"),
    "io.logs": ("read_log", "scan_log"),
    "io.models": ("from_gymnasium", "read_model"),
    "learn.certifying": ("certify",),
    "learn.fitting": ("fit",),
    "learn.loading": ("load",),
    "simulate.sampling": ("sample",),
}
_SUBPACKAGES = ("fast", "proofs_checks", "reference", "testing")


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"drqi.{name}")
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"drqi.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'drqi' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
