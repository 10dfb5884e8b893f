"""Whether a distribution lies in a set, straight from the definitions."""

import numpy as np
from scipy.special import rel_entr

SLACK = 1e-12


def _dense(sets, entries, elsewhere):
    table = sets.table
    rows = np.zeros((table.n_rows, table.width))
    if elsewhere is not None:
        rows += elsewhere[:, None]
    rows.flat[table.keys()] = entries
    return rows


def centres(sets):
    listed = _dense(sets, sets.table.weights, None)
    return listed if sets.uniform is None else listed + sets.uniform[:, None]


def holds(sets, p):
    if sets.ball.name == "interval":
        lower, upper = _dense(sets, sets.lower, None), _dense(sets, sets.upper, sets.unlisted_upper)
        return ((lower <= p + SLACK) & (p <= upper + SLACK)).all(axis=1)
    q = centres(sets)
    terms = {
        "tv": lambda: np.abs(p - q) / 2,
        "wasserstein": lambda: np.abs(p - q) / 2,
        "kl": lambda: rel_entr(p, q),
        "chi2": lambda: (p - q) ** 2 / q,
    }
    return terms[sets.ball.name]().sum(axis=1) <= sets.radius + SLACK
