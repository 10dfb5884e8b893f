"""The three outcomes of a log: a bound, a question, or a withheld bound."""

import numpy as np
import pytest

import drqi

COSTS = {"reward_range": (-1, 0)}
GAINS = {"reward_range": (0, 1)}


def table(names, rows):
    return dict(zip(names.split(), map(np.array, zip(*rows, strict=True)), strict=True))


def fit(source, reading=None, **arguments):
    """The fit of a table, which must be the same whether it is held or streamed."""
    held = drqi.fit(drqi.read_log(source, **reading or {}), **arguments)
    streamed = drqi.fit(drqi.scan_log(source, **reading or {}), **arguments)
    assert (streamed.lower_bound, streamed.checks) == (held.lower_bound, held.checks)
    return held


def question(source, reading=None, **arguments):
    """What `fit` asks of a table. `certify` must ask the same, and a stream too."""
    with pytest.raises(drqi.InputError) as asked:
        drqi.fit(drqi.read_log(source, **reading or {}), **arguments)
    with pytest.raises(drqi.InputError) as again:
        drqi.certify(drqi.scan_log(source, **reading or {}), {0: 0}, **arguments)
    assert str(again.value) == str(asked.value)
    return str(asked.value)


def refuted(result):
    """The messages of a withheld result, by check."""
    found = {check.id: check.message for check in result.checks if check.status == "refuted"}
    assert (result.lower_bound, bool(found)) == (None, True)
    return found


def without(columns, *names):
    return {name: column for name, column in columns.items() if name not in names}
