"""Refusing a log whose meaning is unclear, or that contradicts what was declared of it."""

import numpy as np

from drqi.core.errors import InputError
from drqi.core.rows import Rows
from drqi.core.source import Source
from drqi.fast.returns import first_impossible
from drqi.learn.ranges import Ranges

_SURPRISE = 20  # In nats.


def ask(source: Source, *, myopic: bool, independent: bool) -> None:
    """Raise the first of the log's questions that matters to the task."""
    waived = {"myopic": myopic, "independent": independent, None: False}
    for question in source.meaning.questions:
        if not waived[question.unless]:
            raise InputError(question.message)


def is_trajectories(source: Source) -> bool:
    """Whether outcomes plainly decided which pairs were logged."""
    if source.meaning.order != "trajectories":
        return False
    counted = source.counted()
    visits = counted.visits.sum(axis=1)
    if np.count_nonzero(visits) < 2:
        return False
    if counted.starts is not None:
        return bool(counted.starts.sum() < visits.sum())
    # A few rows may link up by chance.
    shares = visits[visits > 0] / visits.sum()
    return bool(-visits[visits > 0] @ np.log(shares) > _SURPRISE)


def check_rewards(source: Source, ranges: Ranges, *, are_linked: bool) -> None:
    """Show a row that lies outside the range of rewards, or takes a return outside its range."""
    carried = np.array(ranges.returns or (0, 0), dtype=np.float64)
    for batch in source.batches():
        rows = batch.take(batch["count"] > 0) if "count" in batch else batch
        (low, high), slack = ranges.reward, ranges.slack(ranges.reward)
        is_outside = (rows["reward"] < low - slack) | (rows["reward"] > high + slack)
        if is_outside.any():
            raise InputError(
                f"{_shown(source, rows, int(is_outside.argmax()))}, outside the range of rewards, "
                f"[{low:g}, {high:g}]"
            )
        if ranges.returns is None:
            continue
        ends, opens = rows["terminated"], rows["opens"] | (not are_linked)
        if ranges.horizon is not None and are_linked:
            opens = opens | (rows["step"] >= ranges.horizon)
            ends = ends | (rows["step"] == ranges.horizon - 1)
        (low, high), slack = ranges.returns, ranges.slack(ranges.reward + ranges.returns)
        # Copies, since read-only arrays would be compiled for separately.
        paid, opens, ends = np.array(rows["reward"]), np.array(opens), np.array(ends)
        if (
            at := first_impossible(paid, opens, ends, ranges.gamma, low, high, slack, carried)
        ) >= 0:
            raise InputError(
                f"{_shown(source, rows, at)}, which takes a return of this row's episode outside "
                f"return_range, [{low:g}, {high:g}]. That range must hold the discounted return "
                "from every step on"
            )


def _shown(source: Source, rows: Rows, at: int) -> str:
    state, action = source.state_space[rows["state"][at]], source.action_space[rows["action"][at]]
    return (
        f"{source.form.at(rows['row'][at])} has reward {rows['reward'][at]:.10g} for state "
        f"{state!r}, action {action!r}"
    )
