import pytest

from drqi.proofs_checks import registry


@pytest.fixture(scope="session")
def quick_results():
    """The quick run, made once."""
    return {result.claim.id: result for result in registry.run(None, quick=True)}
