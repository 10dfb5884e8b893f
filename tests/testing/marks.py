import pytest


def some_deep(names, quick):
    """Parameters of which only the quick ones run in every profile."""
    return [pytest.param(name, marks=[] if name in quick else pytest.mark.deep) for name in names]
