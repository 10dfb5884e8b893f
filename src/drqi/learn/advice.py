"""Why a lower bound says next to nothing, and what would help."""

from collections.abc import Iterator

import numpy as np

from drqi.core.arrays import Floats
from drqi.core.policy import AS_LOGGED
from drqi.learn.bounds import joint
from drqi.learn.dataset import Dataset
from drqi.learn.deferring import Deferring
from drqi.learn.shortfalls import mean_rewards, occupancy

_ONLY_THE_FLOOR = (
    "The lower bound is only the floor, {:.4g}, which every policy reaches: the log shows nothing "
    "more about this one."
)
_FAR_BELOW = "The lower bound says little, as the log suggests a value near {:.3g}."
_OTHER_METHOD = "The default method, likelihood, needs far fewer rows."
_TUNED = (
    "It pays for all policies at once. If this one was chosen without the log, declare "
    "learned_here=False (--no-learned-here); if not, learn it with fit."
)
# An outcome that never occurred in n rows may have a chance of about 6 / n. So with this many
# rows for each visit to a pair, it costs a tenth of the way to the floor.
_ROWS_PER_VISIT = 60
_FEW_EPISODES = 60


def why_empty(
    data: Dataset, policy: Floats | None, bound: float, *, is_paid: bool = False
) -> tuple[str, ...]:
    """A warning if the bound is empty. `policy` is None if another method's bound is meant."""
    floor = data.ranges.floor()
    is_floor = bound - floor <= 1e-9 * (data.ranges.ceiling() - floor)
    if policy is None:
        reasons = (_ONLY_THE_FLOOR.format(floor), *_on_the_order(data), _OTHER_METHOD)
        return (" ".join(reasons),) if is_floor else ()
    if not is_floor and bound - floor > 0.9 * (_crude_value(data) - floor):
        return ()
    visits = occupancy(data, data.counted, policy)
    estimate = float((visits * mean_rewards(data, data.counted)).sum())
    gap, room = estimate - bound, estimate - floor
    if not is_floor and gap < min(room / 2, max(abs(estimate), room / 10)):
        return ()
    reasons = (
        _ONLY_THE_FLOOR.format(floor) if is_floor else _FAR_BELOW.format(estimate),
        *([_TUNED] if is_paid else []),
        *_on_the_order(data),
        *_on_the_range(data, estimate),
        *_on_the_rows(data, visits),
        *_on_the_start(data),
    )
    return (" ".join(reasons),)


def _crude_value(data: Dataset) -> float:
    """The log's mean reward, for as long as its episodes last."""
    counted = data.counted
    n = max(int(counted.counts.sum()), 1)
    going = data.gamma * counted.counts[counted.next_states >= 0].sum() / n
    length = min(1 / max(1 - going, 1 / n), data.horizon or np.inf)
    return float((mean_rewards(data, data.counted) * counted.visits).sum() / n * length)


def _on_the_order(data: Dataset) -> Iterator[str]:
    if data.independent:
        return
    if data.source.meaning.order == "unlinked":
        yield "If the rows were sorted, put them back in the order in which they happened."
    if not data.source.ordered:
        yield (
            "A table of counts pays for all policies at once. Give the rows in order, or declare "
            'sampling="independent" (--sampling independent) if no outcome affected the counts.'
        )


def _on_the_range(data: Dataset, estimate: float) -> Iterator[str]:
    floor = data.ranges.floor()
    if floor < 0 and floor < 2 * min(estimate, data.ranges.reward[0]):
        yield (
            f"Whatever the log cannot rule out counts as the floor, {floor:.4g}. If no return can "
            "be that low, declare a tighter return_range (--return-range)."
        )


def _on_the_rows(data: Dataset, visits: Floats) -> Iterator[str]:
    rows = data.counted.visits
    needs = _ROWS_PER_VISIT * visits / np.maximum(rows, 0.5)
    is_open = rows.any(axis=1) & ~visits.any(axis=1)
    if needs.max(initial=0) > 1:
        state, action = divmod(int(needs.argmax()), data.n_actions)
        label = data.action_space[action]
        what = "acting as logged" if label is AS_LOGGED else f"action {label!r}"
        pair = f"{what} in state {data.state_space[state]!r}"
        n, wanted = rows[state, action], f"{_rounded(_ROWS_PER_VISIT * visits[state, action]):,}"
        yield f"The policy relies on {pair}, which needs about {wanted} rows and has {n:,}."
        if n:
            yield f"That takes a log {_rounded(needs[state, action]):,} times as long."
    elif not is_open.any():
        yield "A log 4 times as long would about halve the distance to the true value."
    if not isinstance(data, Deferring) and (needs.max(initial=0) > 1 or is_open.any()):
        yield (
            'With fallback="logged" (--fallback logged) the policy acts as the logged behaviour '
            "does wherever it makes no choice of its own, and all rows of those states count."
        )


def _on_the_start(data: Dataset) -> Iterator[str]:
    starts = data.counted.starts
    if not joint.applies(data) and np.count_nonzero(data.counted.visits.any(axis=1)) > 1:
        yield "The log does not show where episodes begin, so declare the start (--start)."
    elif data.estimates_start and starts is not None and starts.sum() < _FEW_EPISODES:
        yield f"The start is estimated from {starts.sum()} episodes, so declare it (--start)."


def _rounded(number: float) -> int:
    return int(float(f"{np.ceil(number):.2g}"))
