"""An oracle for other implementations: one line finds a fault, shrinks it and explains it.

Verdicts rest on bounds proved in exact arithmetic, and a report says so where they do not.
"""

from drqi.testing import strategies
from drqi.testing.checks import (
    check_bellman,
    check_drqi,
    check_learner,
    check_lm_drqi,
    check_radius,
    check_solver,
    check_worst_case,
    parametrize_with_checks,
)
from drqi.testing.report import CheckFailed, CheckUndecided, Finding, Report
from drqi.testing.runners.programs import Command

__all__ = [
    "CheckFailed",
    "CheckUndecided",
    "Command",
    "Finding",
    "Report",
    "check_bellman",
    "check_drqi",
    "check_learner",
    "check_lm_drqi",
    "check_radius",
    "check_solver",
    "check_worst_case",
    "parametrize_with_checks",
    "strategies",
]
