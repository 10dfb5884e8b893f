"""The `lower_bound` of a fit, against the true value of the policy that came with it."""

from dataclasses import replace
from functools import partial

import numpy as np

from drqi.proofs_checks import claim, measuring
from drqi.proofs_checks.claim import Judgement, ResultTable
from drqi.proofs_checks.judging import ROUNDING, violation_rate

_METHODS = {
    "drqi": ("tv", "wasserstein", "kl", "chi2", measuring.LINEAR),
    "interval": ("interval",),
    "likelihood": ("likelihood",),
}


def check_certificate(quick: bool, *, group: str, inflation: float = 1) -> Judgement:
    """A bound of 0 cannot be violated, so such runs count for nothing."""
    rows, informative = [], []
    for method in _METHODS[group]:
        for family, cells in measuring.family_runs(quick, method).items():
            for cell in cells:
                values, bounds = cell.optimum - cell.losses, inflation * cell.lower_bounds
                too_high, stated = int((bounds > values + ROUNDING).sum()), int((bounds > 0).sum())
                inputs = {"method": method, "model": family, "N": cell.samples}
                if stated:
                    informative.append((too_high, len(bounds), inputs))
                outcome = f"{too_high} of {len(bounds)}" if stated else "vacuous"
                medians = (float(np.median(values)), float(np.median(bounds)))
                rows.append((*inputs.values(), *medians, float((values - bounds).min()), outcome))
    header = ("method", "model", "N", "true value", "lower bound", "least margin", "violations")
    found = violation_rate(informative, measuring.DELTA)
    return replace(found, tables=[ResultTable("Medians over the seeds", header, rows)])


CLAIMS = [
    claim.simulated(
        f"certificate-{group}",
        f"With method {' or '.join(methods)}, the policy that `fit` returns is worth at least its "
        "lower bound, with probability 1 - delta.",
        "Independent pairs, known rewards and a known start.",
        partial(check_certificate, group=group),
    )
    for group, methods in _METHODS.items()
]
