"""A call under a time limit, and a Python function's call on private copies of its arguments."""

import copy
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from drqi.testing.outcomes import Fault

_FIRST_CALL = 3  # The first call may compile or load something, so it gets this many time limits.
_HURRIED = 0.1


class Reply(NamedTuple):
    """`changed` names an argument that the call wrote to."""

    answer: Any
    changed: str | None = None


class Runner(ABC):
    """`is_hurried` shortens the time limit, for code that is known to hang."""

    def __init__(self, time_limit: float) -> None:
        self.time_limit = time_limit
        self.is_hurried = False
        self.calls = 0
        self._start_up: float | None = None
        self._slowest = 0.0

    def __call__(self, arguments: Mapping[str, Any]) -> Reply:
        limit, is_cold = self.time_limit, self.is_cold()
        if self.is_hurried:
            limit = min(limit, max(_HURRIED, 10 * self._slowest))
        elif not self.calls:
            limit *= _FIRST_CALL
        if is_cold and self._start_up is not None:
            limit += 2 * self._start_up
        self.calls += 1
        began = time.monotonic()
        try:
            reply = self.call(arguments, limit)
        except TimeoutError:
            raise Fault("hang", f"there was no answer within {limit:.3g} s") from None
        spent = time.monotonic() - began
        if self._start_up is None:
            self._start_up = spent
        elif not is_cold:
            self._slowest = max(self._slowest, spent)
        if isinstance(reply, Fault):
            raise reply
        return reply

    @abstractmethod
    def call(self, arguments: Mapping[str, Any], limit: float) -> Reply | Fault:
        """Raises TimeoutError after `limit` seconds."""

    def is_cold(self) -> bool:
        """Must the next call start a process?"""
        return False

    def can_go_on(self) -> bool:
        return True

    @abstractmethod
    def close(self) -> None:
        """End whatever this runner started."""


class Subject(NamedTuple):
    """A function, how it wants its arrays, and how a level reduces its answer to plain data."""

    function: Callable[..., Any]
    as_array: Callable[[Any], Any]
    settle: Callable[[Any, Mapping[str, Any]], Any]

    def call(self, arguments: Mapping[str, Any]) -> Reply | Fault:
        arrays = {name: x for name, x in arguments.items() if isinstance(x, np.ndarray)}
        copies = {name: copy.copy(x) for name, x in arguments.items()}
        copies |= {name: self.as_array(copies[name]) for name in arrays}
        try:
            answer = _detached(self.settle(self.function(*copies.values()), arguments))
        except BaseException as error:
            last = traceback.extract_tb(error.__traceback__)[-1]
            place = "" if last.filename == __file__ else f" at {last.filename}:{last.lineno}"
            origin = f"it raised {type(error).__name__}{place}"
            return Fault("exception", f"{origin}: {error}", origin=origin)
        for name, array in arrays.items():
            after = np.asarray(_detached(copies[name]))
            if not np.array_equal(array.astype(after.dtype), after):
                return Reply(answer, name)
        return Reply(answer)


def _detached(answer: Any) -> Any:
    """NumPy's arrays in place of tensors, which may be on a device or carry a gradient."""
    if isinstance(answer, tuple | list):
        parts = [_detached(part) for part in answer]
        return tuple(parts) if isinstance(answer, tuple) else parts
    return answer.detach().cpu().numpy() if hasattr(answer, "detach") else answer
