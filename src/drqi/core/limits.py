"""How large a log's spaces may be. The number of rows has no limit."""

import re

from drqi.core.errors import InputError
from drqi.core.labels import Labels

MAX_STATES = 1_000_000
MAX_ACTIONS = 10_000
MAX_PAIRS = 20_000_000
MAX_OUTCOMES = 20_000_000
MAX_FRACTIONAL_LABELS = 1_000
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
        check_fractional(sum(map(is_fractional, labels)), kind)


def is_fractional(label: object) -> bool:
    if isinstance(label, tuple):
        return any(map(is_fractional, label))
    return isinstance(label, float) or (isinstance(label, str) and bool(_FRACTION.fullmatch(label)))
