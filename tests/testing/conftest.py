import pytest
from tests.depth import IS_DEEP

from drqi.testing import CheckFailed, engine
from drqi.testing.checks import level_of


@pytest.fixture
def deep():
    return IS_DEEP


@pytest.fixture
def effort(deep):
    return "deep" if deep else "quick"


@pytest.fixture
def verdict(deep):
    """Run some of a level's checks, or in the deep profile all of them."""

    def run(level, function, ball, some, **options):
        chosen = level_of(level, ball, options | {"effort": "default" if deep else "quick"})
        report = engine.run(chosen, function, None if deep else some)
        assert report.finding is None, report
        return report.verdict

    return run


@pytest.fixture
def failure(deep):
    """Run a check that must fail, by default at the profile's effort; gives its report."""

    def run(check, *args, **options):
        with pytest.raises(CheckFailed) as caught:
            check(*args, **{"effort": "default" if deep else "quick"} | options)
        return caught.value.report

    return run


@pytest.fixture
def finding(failure):
    """The same, but gives the first finding."""
    return lambda check, *args, **options: failure(check, *args, **options).finding
