import pytest

from drqi.benchmarks import measuring


@pytest.fixture(autouse=True)
def brief_timings(monkeypatch):
    monkeypatch.setattr(measuring, "_MOST_ROUNDS", 3)
    monkeypatch.setattr(measuring, "_FEWEST_ROUNDS", {float("inf"): 3})
    monkeypatch.setattr(measuring, "_SHORTEST_TIMING", 1e-4)
