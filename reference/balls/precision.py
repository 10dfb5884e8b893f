"""A private mpmath context, so that the precision of the user's `mpmath.mp` is never touched."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from mpmath import MPContext

mp = MPContext()
mpf = mp.mpf
# The precision belongs to the context, so threads take turns. They could not run at once anyway.
_IN_USE = threading.RLock()


@contextmanager
def digits(count: int) -> Iterator[None]:
    with _IN_USE, mp.workdps(count):
        yield
