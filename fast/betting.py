"""The loops of the test of assumptions; `drqi.learn.checks.contest` explains it.

Each goes through a batch of rows in order, and whatever it uses for a row comes from earlier rows.
A row's K scores lie in [0, 1]. A row of group -1 is passed over.
"""

import math

from drqi.core.arrays import Floats, Ints
from drqi.fast.compiling import helper, kernel

# A level is bet on once its residuals add up to this many squared standard deviations.
_NOTICEABLE = 6.0
# No bet can lose more than this share of the wealth.
_RISK = 0.6
# Debts are repaid over about an eighth of a group's rows, and at least this much at a time.
_REPAYMENTS = 8.0
_LEAST_REPAYMENT = 0.02


@helper
def _slot(key: int, size: int) -> int:
    """A place in a table whose size is a power of two."""
    mixed = (key ^ (key >> 31)) & 0x7FFFFFFF
    return ((mixed * 0x5851F42D + (key >> 40)) >> 20) & (size - 1)


@kernel
def predict(
    groups: Ints,
    scores: Floats,
    done: int,
    size: int,
    visits: Floats,
    sums: Floats,
    squares: Floats,
    means: Floats,
    variances: Floats,
    seen: Floats,
    coming: Floats,
    signs: Ints,
) -> None:
    """Fill the last five: each group's mean and variance so far, its rows so far and to come, and
    the signs of the residuals as one number. The last row of the three totals is of all groups.
    """
    everyone = len(visits) - 1
    for row in range(len(groups)):
        group, signs[row], seen[row], coming[row] = groups[row], 0, 0.0, 0.0
        if group < 0:
            continue
        n = visits[group]
        seen[row], coming[row] = n, (n + 1) * (size - done - row - 1) / (done + row + 1)
        own, shared, code = 1 / (n + 2), 1 / (visits[everyone] + 1), 0
        each = 1 / n if n else 0.0
        for k in range(scores.shape[1]):
            mean = sums[group, k] * each if n else 0.5
            residual = scores[row, k] - mean
            means[row, k] = mean
            variances[row, k] = (squares[group, k] + 2 * squares[everyone, k] * shared) * own
            sums[group, k] += scores[row, k]
            if n:
                squares[group, k] += residual * residual
                squares[everyone, k] += residual * residual
                code = 3 * code + (residual > 1e-9) + 2 * (residual < -1e-9)
        signs[row] = code
        visits[group] += 1
        visits[everyone] += n > 0


@kernel
def bet(
    groups: Ints,
    levels: Ints,
    by_group: bool,
    eager: bool,
    repays: bool,
    scores: Floats,
    means: Floats,
    variances: Floats,
    seen: Floats,
    coming: Floats,
    table: Floats,
    debts: Floats,
    gains: Floats,
    stakes: Floats,
    clearest: Floats,
) -> None:
    """Stake on what each level's residuals have been so far, less a repayment of the group's debt.

    table: for each slot and score, the sums of the residuals, their squares and their variances.
    gains: the sum of log(1 + stake * residual) + stake * mean. stakes: filled unless it is empty.
    clearest: for each score, the greatest evidence of any level, and the row that showed it.
    """
    for row in range(len(groups)):
        group = groups[row]
        if not seen[row]:
            continue
        slot = _slot(levels[row] * 1_000_003 + group if by_group else levels[row], len(table))
        for k in range(scores.shape[1]):
            total, square, variance = table[slot, k, 0], table[slot, k, 1], table[slot, k, 2]
            mean, debt = means[row, k], debts[group, k]
            residual = scores[row, k] - mean
            table[slot, k, 0] = total + residual
            table[slot, k, 1] = square + residual * residual
            table[slot, k, 2] = variance + variances[row, k]
            noise = max(square, variance) + 1e-12
            if eager:  # Level 1 is expected to raise the score, and level 0 only repays.
                total, variance = levels[row] * (total + 0.5), variance + variances[row, k]
                noise = variance + 1e-12
            is_noticeable = total * total > _NOTICEABLE * noise
            if not is_noticeable and not debt:
                continue
            stake = 0.0
            if is_noticeable:
                evidence = total * total / noise
                room = max(coming[row] - 2, 0.0) / 3
                stake = total / (variance + 1e-12) * (1 - _NOTICEABLE / 2 / evidence)
                stake = min(max(stake, -room), room)
                if evidence > clearest[k, 0] and total * residual > 0:
                    clearest[k, 0], clearest[k, 1] = evidence, row
            most, least = _RISK / max(mean, 1e-9), -_RISK / max(1 - mean, 1e-9)
            stake = min(max(stake, least), most)
            if repays:
                rate = _REPAYMENTS / max(min(seen[row], coming[row]), 1.0)
                due = min(abs(debt), max(rate * abs(debt), _LEAST_REPAYMENT))
                stake = min(max(stake - math.copysign(due, debt), least), most)
                debts[group, k] = debt + stake
            else:
                stakes[row, k] = stake
            gains[k] += math.log1p(stake * residual) + stake * mean


@kernel
def bet_on_schedule(
    groups: Ints,
    scores: Floats,
    means: Floats,
    seen: Floats,
    coming: Floats,
    done: int,
    size: int,
    warm_up: int,
    early: float,
    debts: Floats,
    totals: Floats,
    squares: Floats,
) -> None:
    """Stake against the `early` share of the log, and repay that over each group's later rows."""
    for row in range(len(groups)):
        group = groups[row]
        if group < 0 or seen[row] < warm_up:
            continue
        if done + row < early * size:
            stake = -min(0.82 * (1 - early) / early, 1.0)
        else:
            # A little ahead of time, since fewer rows may come than are expected.
            ahead = max(coming[row] - 2 * math.sqrt(coming[row]), 1.0)
            stake = min(-debts[group] / ahead, 1.0)
        debts[group] += stake
        for k in range(scores.shape[1]):
            totals[group, k] += stake * scores[row, k]
            squares[group, k] += (stake * (scores[row, k] - means[row, k])) ** 2


@kernel
def recall(contexts: Ints, signs: Ints, memory: Ints, found: Ints) -> None:
    """The signs of the last row that had the same context, plus 1; or 0 if there is none."""
    for row in range(len(contexts)):
        slot = _slot(contexts[row], len(memory))
        found[row] = memory[slot, 1] if memory[slot, 0] == contexts[row] else 0
        memory[slot, 0], memory[slot, 1] = contexts[row], signs[row] + 1


@kernel
def summarise(marks: Ints, carried: Ints, contexts: Ints) -> None:
    """For each row, a hash of the `marks` of the 48 rows before it."""
    context = carried[0]
    for row in range(len(marks)):
        contexts[row] = context
        context = (2 * context + _slot(marks[row], 2**40)) & (2**48 - 1)
    carried[0] = context


@kernel
def luck(
    opens: Ints, seen: Floats, scores: Floats, means: Floats, carried: Floats, levels: Ints
) -> None:
    """For each row, the signs of the sums of the residuals so far in its episode."""
    for row in range(len(opens)):
        code = 0
        for k in range(scores.shape[1]):
            total = 0.0 if opens[row] else carried[k]
            code = 3 * code + (total > 1e-9) + 2 * (total < -1e-9)
            # Old residuals fade, so that one long trajectory has a recent past too.
            carried[k] = 0.95 * total + (scores[row, k] - means[row, k] if seen[row] else 0.0)
        levels[row] = code
