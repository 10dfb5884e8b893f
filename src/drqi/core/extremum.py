"""The inner problem, as users ask it and get its answer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drqi.core import arrays, lowering
from drqi.core.arrays import Csr, Floats, Matrix
from drqi.core.axes import axes_of, check_order
from drqi.core.balls import Ball
from drqi.core.errors import InputError
from drqi.core.problem import Inner, Sets
from drqi.core.rectangular import SRectangular
from drqi.core.sparse_rows import SparseRows


@dataclass(frozen=True, eq=False)
class Extremum:
    """The extreme expectation over a ball: numbers for one row, arrays for many.

    Attributes:
        value: The expectation.
        distribution: One that attains it; dense or sparse as the centre was.
        dual: The solution of the ball's one-dimensional dual problem; for a best case, that of the
            worst case of -v. NaN for a ball of your own, whose `value` is not proved.
    """

    value: float | Floats
    distribution: "Floats | Csr"
    dual: float | Floats


def extremum(
    inner: Callable[[Sets, Floats], Inner], p: Matrix, v: ArrayLike, ball: Ball, sign: int = 1
) -> Extremum:
    """A worst case, or with the `sign` -1 a best one, in the shape that `p` has."""
    if isinstance(ball, SRectangular):
        raise InputError("an s-rectangular set joins the rows of a state: use bellman with a model")
    table, values = SparseRows.of(arrays.csr(p, "p")), arrays.check_size(arrays.floats(v, "v"), "v")
    if values.shape != (table.width,):
        raise InputError(f"v must have shape ({table.width},) to fit p, not {values.shape}")
    if hasattr(p, "iloc") or hasattr(v, "iloc"):
        labelled: Any = p if hasattr(p, "iloc") else v
        check_order(axes_of(v=v) | getattr(ball, "_axes", {}), list(labelled.axes[-1]))
    name_row = "row {} of p".format
    table = replace(table, weights=arrays.normalised(table.indptr, table.weights, name_row))
    shape = arrays.shape_of(p, "p")
    sets = lowering.sets_of(table, ball, name_row, np.ones(shape[:-1], np.bool_))
    found = inner(sets, sign * values)
    means = 0.0 + sign * found.value
    rows: Any = found.distribution if arrays.is_sparse(p) else found.distribution.toarray()
    if len(shape) == 1:
        return Extremum(float(means[0]), rows.reshape(shape), float(found.dual[0]))
    batch = shape[:-1]
    return Extremum(means.reshape(batch), rows.reshape(shape), found.dual.reshape(batch))
