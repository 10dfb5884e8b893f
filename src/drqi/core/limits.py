"""How large the input may be. The number of a log's rows has no limit."""

import re

from drqi.core.errors import InputError
from drqi.core.labels import Labels

MAX_STATES = 1_000_000
MAX_ACTIONS = 10_000
MAX_PAIRS = 20_000_000
MAX_OUTCOMES = 20_000_000
MAX_TRANSITIONS = 2**53
MAX_FRACTIONAL_LABELS = 1_000
MAX_HORIZON = 100_000
MAX_PAIRS_BY_STEP = 50_000_000
MAX_SAMPLE_ROWS = 20_000_000
MAX_RANDOM_FEATURES = 100_000_000
MAX_QUOTED_CHARACTERS = 10_000_000

_BIN_IT = "If a column is continuous or an identifier, bin it first"
_FRACTION = re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?|[-+]?\d+,\d{4,}")


def check_count(count: int, limit: int, what: str, advice: str = _BIN_IT) -> None:
    if count > limit:
        raise InputError(
            f"the log has at least {count:,} {what}, and the limit is {limit:,}. {advice}"
        )


def check_outcomes(count: int) -> None:
    what = "distinct outcomes (state, action, reward, next state)"
    check_count(count, MAX_OUTCOMES, what, "If the rewards are continuous, round them first")


def check_sizes(n_states: int, n_actions: int) -> None:
    check_count(n_states, MAX_STATES, "states")
    check_count(n_actions, MAX_ACTIONS, "actions")
    check_count(n_states * n_actions, MAX_PAIRS, "state-action pairs")


def check_fractional(count: int, kind: str) -> None:
    check_count(count, MAX_FRACTIONAL_LABELS, f"{kind}s that are fractional numbers")


def check_spaces(states: Labels, actions: Labels) -> None:
    """Refuse spaces that a tabular method cannot hold."""
    check_sizes(len(states), len(actions))
    for labels, kind in ((states, "state"), (actions, "action")):
        if not isinstance(labels, range):
            check_fractional(sum(map(is_fractional, labels)), kind)


def check_horizon(horizon: int, pairs: int) -> None:
    """A result has a Q value for each step, state and action."""
    advice = "Use a discount in place of so long a horizon"
    if horizon > MAX_HORIZON:
        raise InputError(f"the horizon is {horizon:,}, and the limit is {MAX_HORIZON:,}. {advice}")
    if horizon * pairs > MAX_PAIRS_BY_STEP:
        raise InputError(
            f"a horizon of {horizon:,} with {pairs:,} state-action pairs needs {horizon * pairs:,} "
            f"values, and the limit is {MAX_PAIRS_BY_STEP:,}. {advice}, or fewer states"
        )


def check_features(count: int) -> None:
    if count > MAX_RANDOM_FEATURES:
        raise InputError(
            f"states times actions times dimension is {count:,}, and the limit is "
            f"{MAX_RANDOM_FEATURES:,}"
        )


def check_sample(rows: int) -> None:
    if rows > MAX_SAMPLE_ROWS:
        raise InputError(
            f"a sample is held in memory, so it has at most {MAX_SAMPLE_ROWS:,} rows, not {rows:,}"
        )


def is_fractional(label: object) -> bool:
    if isinstance(label, tuple):
        return any(map(is_fractional, label))
    return isinstance(label, float) or (isinstance(label, str) and bool(_FRACTION.fullmatch(label)))
