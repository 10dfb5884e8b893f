"""One Bellman sweep over a range of states, for any ball."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from drqi.core.arrays import Floats
from drqi.fast.compiling import ROUNDOFF, greater, helper, lesser, prefetch, prefetch_span, template
from drqi.fast.layout import PLACED, Answer, Field, Model, Report, Row, Scratch, SweepJob

Solver: TypeAlias = Callable[[Row, Model, Field, Scratch], Answer]

# Rows that lie far apart are asked for this many states before they are read.
_AHEAD = 4


@template
def each_state(
    solve: Solver,
    model: Model,
    field: Field,
    job: SweepJob,
    scratch: Scratch,
    first: int,
    last: int,
) -> Report:
    """Fill in the job's values for states `first` to `last`, each beginning with its last best."""
    greedy = len(job.shares) == 0
    # As in a first sweep, all targets may be equal, and then no row has to be read.
    is_flat = field.low == field.high and not (pays_by_outcome(model) or len(job.slots))
    screens = greedy and model.has_centre and model.sign > 0 and job.rise < np.inf
    state_error, row_error, evaluated = 0.0, 0.0, 0
    for state in range(first, last):
        if state + _AHEAD < last and job.rise < np.inf:
            _fetch_rows(model, job, state + _AHEAD)
        lead = job.actions[state]
        best = highest = held = -np.inf
        mean = weight = slack = 0.0
        for turn in range(model.n_actions):
            action = lead if turn == 0 else turn - (turn <= lead)
            index = state * model.n_actions + action
            if not _is_needed(model, job, index, best):
                continue
            is_recorded = len(job.slots) > 0 and job.slots[index + 1] > job.slots[index]
            is_known = is_flat or (model.is_exact and not is_recorded)
            # The centre bounds Q, and cheaply rules out most rows that have never come close.
            if is_known or (screens and turn and job.warm[index, 0] == 0 and not is_recorded):
                value, error = field.low, 3 * ROUNDOFF * abs(field.low)
                if not is_flat:
                    value, error = _at_centre(model, field, index)
                q, error = _store(model, job, index, value, error)
                if not is_known and q + error < best:
                    job.reach[index] = q + error
                    continue
            if not is_known:
                row = _gather(model, field, job, scratch, index)
                q, error = _finish(row, solve(row, model, field, scratch), model, field, job)
            row_error, evaluated = greater(row_error, error), evaluated + 1
            if greedy:
                job.reach[index] = q + error
                best, highest = greater(best, q), greater(highest, q + error)
                # Rounding alone must not unseat an action.
                if q - error > held:
                    job.actions[state], held = action, q
            else:
                share = job.shares[index]
                mean, weight = mean + share * q, weight + share
                slack += share * (error + (share != 1) * 2 * model.n_actions * ROUNDOFF * abs(q))
        if best > -np.inf:
            job.values[state], state_error = best, greater(state_error, highest - best)
        elif weight > 0:
            job.values[state], state_error = mean / weight, greater(state_error, slack / weight)
        else:
            job.values[state] = 0.0
    return state_error, row_error, evaluated


@helper
def _fetch_rows(model: Model, job: SweepJob, state: int) -> None:
    """Prefetch the rows that a sweep is likely to need, since it skips too many to be foreseen."""
    first = state * model.n_actions
    lead = first + job.actions[state]
    likely = job.reach[lead] - job.lag
    for index in range(first, first + model.n_actions):
        if job.shares[index] > 0 if len(job.shares) else job.reach[index] >= likely:
            start, stop = model.indptr[index], model.indptr[index + 1]
            prefetch_span(model.columns, start, stop)
            prefetch_span(model.weights, start, stop)
            if len(model.lower):
                prefetch_span(model.lower, start, stop)
            prefetch(job.warm, 2 * index)
            if len(job.slots):
                prefetch_span(job.mass, job.slots[index], job.slots[index + 1])
                prefetch_span(job.outcome, job.slots[index], job.slots[index + 1])


@helper
def _is_needed(model: Model, job: SweepJob, index: int, best: float) -> bool:
    if not model.allowed[index]:
        return False
    if len(job.shares):
        return bool(job.shares[index] > 0 or job.rise == np.inf)
    reach = job.reach[index] + job.rise
    reach += 4 * ROUNDOFF * abs(reach)
    job.reach[index] = reach
    return not reach < best


@helper
def _at_centre(model: Model, field: Field, index: int) -> tuple[float, float]:
    """The mean target under the centre, and a bound on its error."""
    start, stop = np.uint64(model.indptr[index]), np.uint64(model.indptr[index + 1])
    origin, excess, spread, total = field.worth[model.columns[start]], 0.0, 0.0, 0.0
    for k in range(start, stop):
        target = field.worth[model.columns[k]]
        if len(model.ends):
            target = (0.0 if model.ends[k] else target) + model.sign * model.rewards[k]
        term = model.weights[k] * (target - origin)
        excess, spread, total = excess + term, spread + abs(term), total + model.weights[k]
    size = (
        abs(origin) + spread + (greater(abs(field.low), abs(field.high)) if len(model.ends) else 0)
    )
    return origin + excess / total, ((2 * (stop - start) + 8) * spread + 3 * size) * ROUNDOFF


@helper
def _gather(model: Model, field: Field, job: SweepJob, scratch: Scratch, index: int) -> Row:
    start, stop = model.indptr[index], model.indptr[index + 1]
    columns, p, y = model.columns[start:stop], model.weights[start:stop], scratch.targets
    low, high, total = np.inf, -np.inf, 0.0
    if len(model.ends):
        ends, rewards = model.ends[start:stop], model.rewards[start:stop]
        for k in range(len(p)):
            y[k] = target = field.worth[columns[k]] * (not ends[k]) + model.sign * rewards[k]
            low, high, total = lesser(low, target), greater(high, target), total + p[k]
    else:
        for k in range(len(p)):
            y[k] = target = field.worth[columns[k]]
            low, high, total = lesser(low, target), greater(high, target), total + p[k]
    each = model.uniform[index] if len(model.uniform) else 0.0
    if each > 0:
        low, high = field.low, field.high
    least = lesser(low, _unlisted(model, field, index, low)[0]) if model.open else low
    if low > high:
        low = high = least
    begin, end = (job.slots[index], job.slots[index + 1]) if len(job.slots) else (0, 0)
    for slot in range(begin, end):  # A ball writes only the masses that are not 0.
        job.mass[slot] = 0.0
    return Row(
        index,
        start,
        p,
        y[: len(p)],
        total,
        each,
        low,
        high,
        least,
        model.radius[index],
        job.warm[index],
        job.mass[begin:end],
        job.outcome[begin:end],
    )


@helper
def unlisted_reward(model: Model, index: int) -> float:
    return model.sign * model.unlisted_rewards[index] if len(model.unlisted_rewards) else 0.0


@helper
def mark_listed(row: Row, model: Model, scratch: Scratch) -> int:
    """Give the row's columns a mark in `scratch.dated` that no other column has, and return it."""
    for column in model.columns[row.start : row.start + len(row.p)]:
        scratch.dated[column] = row.number + 1
    return row.number + 1


@helper
def _unlisted(model: Model, field: Field, index: int, limit: float) -> tuple[float, int]:
    """The least target of a column that the row does not list, if below `limit`, and the column."""
    if not pays_by_outcome(model):
        return field.low, field.cheapest[0]  # Were it listed, it would not be below the limit.
    reward = unlisted_reward(model, index)
    for column in field.cheapest:
        target = field.worth[column] + reward
        if target >= limit:
            break
        at, stop = model.indptr[index], model.indptr[index + 1]
        end = stop
        while at < end:
            middle = (at + end) >> 1
            at, end = (middle + 1, end) if model.columns[middle] < column else (at, middle)
        if at == stop or model.columns[at] != column:
            return target, column
    return np.inf, 0


@helper
def _finish(
    row: Row, answer: Answer, model: Model, field: Field, job: SweepJob
) -> tuple[float, float]:
    """Store the row's Q, and nature's choice if it is wanted. Returns Q and its error."""
    if len(row.mass):
        job.dual[row.number] = answer.dual
        _place_rest(row, answer, model, field)
    # Targets round once when discounted, and again when a reward is added, which may cancel.
    size = greater(abs(row.least), abs(row.high))
    if pays_by_outcome(model):
        size += greater(abs(field.low), abs(field.high))
    value = lesser(greater(answer.value, row.least), row.high)
    return _store(model, job, row.number, value, answer.error + 3 * ROUNDOFF * size)


@helper
def _store(
    model: Model, job: SweepJob, index: int, value: float, error: float
) -> tuple[float, float]:
    q = model.pair_rewards[index] + model.sign * value
    job.q[index] = q = lesser(greater(q, model.floor), model.ceiling)
    return q, error + 3 * ROUNDOFF * abs(q)


@helper
def pays_by_outcome(model: Model) -> bool:
    return len(model.ends) > 0 or len(model.unlisted_rewards) > 0


@helper
def _place_rest(row: Row, answer: Answer, model: Model, field: Field) -> None:
    """Complete a distribution of which the ball has written the listed entries' part.

    A uniform part is only sketched: it is split between the cheapest column and the mean of all,
    so that it keeps its mass and its expectation.
    """
    n, entries = len(row.p), len(model.columns)
    if answer.spill == PLACED:
        return
    rest, excess, cheapest = 1.0, answer.value - row.least, -1
    for k in range(n):
        row.outcome[k] = row.start + k
        rest, excess = rest - row.mass[k], excess - row.mass[k] * (row.y[k] - row.least)
        if row.y[k] == row.least and (cheapest < 0 or row.p[k] > row.p[cheapest]):
            cheapest = k
    row.outcome[n + 1] = entries + len(field.worth)
    if row.each > 0:
        rest, above = greater(rest, 0.0), field.mean - field.low
        row.mass[n + 1] = lesser(greater(excess / above, 0.0), rest) if above > 0 else rest
        row.mass[n], row.outcome[n] = rest - row.mass[n + 1], entries + field.cheapest[0]
    elif cheapest >= 0:
        row.mass[cheapest] += answer.spill
    else:
        row.mass[n] = answer.spill
        row.outcome[n] = entries + _unlisted(model, field, row.number, np.inf)[1]


@helper
def centre_mass(row: Row, field: Field) -> float:
    """What the row's weights sum to, the uniform part included."""
    return row.total + row.each * len(field.worth)


@helper
def keep_centre(row: Row, field: Field) -> None:
    """Record that nature leaves the centre as it is."""
    if len(row.mass):
        total = centre_mass(row, field)
        for k in range(len(row.p)):
            row.mass[k] = row.p[k] / total


def no_summary(worth: Floats) -> Floats:
    return np.empty((0, 0))
