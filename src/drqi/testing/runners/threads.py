"""A function in a thread of this process."""

import contextvars
import ctypes
import os
import signal
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from drqi.testing.outcomes import Fault
from drqi.testing.runners.processes import CAN_FORK, Forked
from drqi.testing.runners.runner import Reply, Runner, Subject

_GRACE = 0.05  # A pause of the whole process, as for garbage collection, is no hang.
_TIME_TO_STOP = 0.5


class _Abandoned(SystemExit):
    """Raised inside a call that ran out of time."""


class _Call(threading.Thread):
    def __init__(self, subject: Subject, arguments: Mapping[str, Any]) -> None:
        super().__init__(daemon=True)
        self.subject, self._arguments = subject, arguments
        self._variables = contextvars.copy_context()
        self.reply: Reply | Fault | None = None

    def run(self) -> None:
        self.reply = self._variables.run(self.subject.call, self._arguments)

    def abandon(self) -> None:
        """The exception arrives only in Python code, so a process that it waits for is killed."""
        children = _descendants(f"self/task/{self.native_id}")
        target = ctypes.c_ulong(self.ident or 0)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(target, ctypes.py_object(_Abandoned))
        for child in children:
            with suppress(ProcessLookupError):
                os.kill(child, signal.SIGKILL)
        self.join(_TIME_TO_STOP)
        for child in children:
            with suppress(ChildProcessError):
                os.waitpid(child, os.WNOHANG)


def _descendants(threads: str) -> list[int]:
    """The processes that these threads started, and theirs. Only Linux lists them."""
    children = []
    with suppress(OSError):
        for listing in Path("/proc").glob(f"{threads}/children"):
            children += [int(word) for word in listing.read_text().split()]
    return children + [each for child in children for each in _descendants(f"{child}/task/*")]


class InThread(Runner):
    """A thread per call. Compiled code that keeps the interpreter's lock cannot be timed out.

    A thread that cannot be stopped is the last one for its function. While it lives, calls go to a
    child process.
    """

    def __init__(self, subject: Subject, time_limit: float) -> None:
        super().__init__(time_limit)
        self._subject = subject
        self._thread: _Call | None = None
        self._spare = Forked(subject, time_limit) if CAN_FORK else None

    def call(self, arguments: Mapping[str, Any], limit: float) -> Reply | Fault:
        if self._spare is not None and self._is_stuck():
            return self._spare.call(arguments, limit)
        self._thread = thread = _Call(self._subject, arguments)
        thread.start()
        thread.join(limit)
        thread.join(_GRACE)
        if thread.reply is None:
            self.close()
            raise TimeoutError
        self._thread = None
        return thread.reply

    def _is_stuck(self) -> bool:
        calls = (thread for thread in threading.enumerate() if isinstance(thread, _Call))
        return any(call.subject.function == self._subject.function for call in calls)

    def is_cold(self) -> bool:
        return self._spare is not None and self._spare.is_cold() and self._is_stuck()

    def can_go_on(self) -> bool:
        return CAN_FORK or not self._is_stuck()

    def close(self) -> None:
        thread, self._thread = self._thread, None
        if thread is not None and thread.is_alive():
            thread.abandon()
        if self._spare is not None:
            self._spare.close()
