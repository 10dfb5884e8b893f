"""The theorems as executable claims, and the quantities and bounds in which they are stated."""

from drqi.proofs_checks.bounds import BOUNDS, Setting, loss_bound, samples_needed
from drqi.proofs_checks.quantities import (
    concentrability,
    least_probability,
    occupancy,
    relative_condition_number,
    robust_concentrability,
    sufficient_coverage,
)

__all__ = [
    "BOUNDS",
    "Setting",
    "concentrability",
    "least_probability",
    "loss_bound",
    "occupancy",
    "relative_condition_number",
    "robust_concentrability",
    "samples_needed",
    "sufficient_coverage",
]
