"""The theorems as executable claims, and the quantities and bounds in which they are stated."""

from drqi.proofs_checks.bounds import BOUNDS, loss_bound, samples_needed
from drqi.proofs_checks.curve import Curve
from drqi.proofs_checks.learning_curves import learning_curve
from drqi.proofs_checks.linear_quantities import relative_condition_number, sufficient_coverage
from drqi.proofs_checks.quantities import (
    concentrability,
    least_probability,
    occupancy,
    robust_concentrability,
)
from drqi.proofs_checks.setting import Setting

__all__ = [
    "BOUNDS",
    "Curve",
    "Setting",
    "concentrability",
    "learning_curve",
    "least_probability",
    "loss_bound",
    "occupancy",
    "relative_condition_number",
    "robust_concentrability",
    "samples_needed",
    "sufficient_coverage",
]
