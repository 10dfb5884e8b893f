"""An oracle for other implementations: one line finds a fault, shrinks it and explains it.

Verdicts rest on bounds proved in exact arithmetic, and on no solver of this library.
"""

from drqi.testing import strategies
from drqi.testing.checks import (
    check_bellman,
    check_learner,
    check_radius,
    check_solver,
    check_worst_case,
    parametrize_with_checks,
)
from drqi.testing.findings import CheckFailed
from drqi.testing.runners import Command

__all__ = [
    "CheckFailed",
    "Command",
    "check_bellman",
    "check_learner",
    "check_radius",
    "check_solver",
    "check_worst_case",
    "parametrize_with_checks",
    "strategies",
]
