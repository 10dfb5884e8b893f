import pytest
from tests.depth import IS_DEEP

from drqi.proofs_checks.registry import CLAIMS, ClaimResult

# Each has the check of a claim that always runs, with another method and many more fits.
DEEP = {
    *("theorem-1-repaired", "theorem-4-converged", "theorem-5-converged", "theorem-6-converged"),
    *("table-1-vi-lcb", "slides-drvi-lcb"),
}


@pytest.fixture(scope="session")
def quick_results():
    """The quick run, made once."""
    chosen = [claim for claim in CLAIMS.values() if IS_DEEP or claim.id not in DEEP]
    return {claim.id: ClaimResult(claim, claim.judge(quick=True)) for claim in chosen}
