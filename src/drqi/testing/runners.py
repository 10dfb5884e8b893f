"""Calling the code under test so that whatever it does wrong becomes a `Fault`.

A program in any language gets one JSON request per line, and gives one JSON answer per line.
"""

import contextvars
import copy
import ctypes
import json
import multiprocessing
import os
import queue
import shlex
import shutil
import signal
import subprocess
import tempfile
import threading
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import IO, Any

import numpy as np

from drqi.core.errors import InputError
from drqi.core.log import Log
from drqi.testing.findings import FORMAT_VERSION, Fault

_FIRST_CALL = 3  # The first call may compile or load something, so it gets this many time limits.
_GRACE = 0.05  # A pause of the whole process, as for garbage collection, is no hang.
_LONGEST_LINE = 2**24
_SHOWN = 300


class Runner(ABC):
    """Calls under a time limit. `is_hurried` shortens it, for inputs that are likely to hang."""

    def __init__(self, time_limit: float) -> None:
        self.time_limit = time_limit
        self.is_hurried = False
        self._start_up: float | None = None
        self._slowest = 0.0

    def __call__(self, arguments: Mapping[str, Any]) -> Any:
        limit, is_cold = self.time_limit, self._is_cold()
        if self.is_hurried:
            limit = min(limit, max(0.1, 10 * self._slowest))
        elif self._start_up is None:
            limit *= _FIRST_CALL
        if is_cold and self._start_up is not None:
            limit += 2 * self._start_up
        began = time.monotonic()
        try:
            answer = self._call(arguments, limit)
        except TimeoutError:
            raise Fault("hang", f"there was no answer within {limit:.3g} s") from None
        spent = time.monotonic() - began
        if self._start_up is None:
            self._start_up = spent
        elif not is_cold:
            self._slowest = max(self._slowest, spent)
        return answer

    @abstractmethod
    def _call(self, arguments: Mapping[str, Any], limit: float) -> Any:
        """The answer, a Fault, or TimeoutError."""

    def _is_cold(self) -> bool:
        """Must the next call start a process?"""
        return False

    @abstractmethod
    def close(self) -> None:
        """End whatever this runner started."""


def _guarded(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    """The function's answer on private copies of the arguments, or a Fault as a value."""
    copies = {name: copy.copy(value) for name, value in arguments.items()}
    try:
        answer = function(*copies.values())
    except BaseException as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        place = "" if last.filename == __file__ else f" at {last.filename}:{last.lineno}"
        return Fault("exception", f"it raised {type(error).__name__}{place}: {error}")
    for name, value in arguments.items():
        if isinstance(value, np.ndarray) and not np.array_equal(value, copies[name]):
            return Fault("modified input", f"it changed its argument {name}")
    return answer


def _unwrapped(result: Any) -> Any:
    if isinstance(result, Fault):
        raise result
    return result


class InThread(Runner):
    """A thread per call. Compiled code that keeps the interpreter's lock cannot be timed out."""

    def __init__(self, function: Callable[..., Any], time_limit: float) -> None:
        super().__init__(time_limit)
        self._function = function
        self._thread: threading.Thread | None = None

    def _call(self, arguments: Mapping[str, Any], limit: float) -> Any:
        results, context = [], contextvars.copy_context()

        def work() -> None:
            results.append(context.run(_guarded, self._function, arguments))

        self._thread = threading.Thread(target=work, daemon=True)
        self._thread.start()
        self._thread.join(limit)
        self._thread.join(_GRACE)
        if not results:
            self.close()
            raise TimeoutError
        self._thread = None
        return _unwrapped(results[0])

    def close(self) -> None:
        if self._thread is not None and self._thread.is_alive():
            target = ctypes.c_ulong(self._thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(target, ctypes.py_object(_Abandoned))
        self._thread = None


class _Abandoned(SystemExit):
    """Raised inside a call that ran out of time. A thread ends silently on SystemExit."""


class Forked(Runner):
    """A child process, which can be stopped in any code and may crash without harm."""

    def __init__(self, function: Callable[..., Any], time_limit: float) -> None:
        if not hasattr(os, "fork"):
            raise InputError("isolate needs a system that can fork, such as Linux or macOS")
        super().__init__(time_limit)
        self._function = function
        self._child: tuple[Any, Connection[Any, Any]] | None = None

    def _call(self, arguments: Mapping[str, Any], limit: float) -> Any:
        if self._child is None:
            context = multiprocessing.get_context("fork")
            ours, theirs = context.Pipe()
            self._child = context.Process(target=self._serve, args=(theirs, ours)), ours
            self._child[0].start()
            theirs.close()
        process, pipe = self._child
        try:
            pipe.send(arguments)
            if pipe.poll(limit):
                return _unwrapped(pipe.recv())
        except (EOFError, ConnectionError):
            self.close()
            raise Fault("exception", f"its process ended with status {process.exitcode}") from None
        self.close()
        raise TimeoutError

    def _serve(self, pipe: "Connection[Any, Any]", parents_end: "Connection[Any, Any]") -> None:
        parents_end.close()
        while True:
            answer = _guarded(self._function, pipe.recv())
            try:
                pipe.send(answer)
            except Exception as error:
                pipe.send(Fault("malformed", f"its answer cannot be pickled: {error}"))

    def _is_cold(self) -> bool:
        return self._child is None

    def close(self) -> None:
        if self._child is not None:
            process, pipe = self._child
            process.kill()
            process.join()
            pipe.close()
        self._child = None


class Command:
    """A program to check in place of a function. It talks JSON Lines on its standard streams.

    `line` is the program and its arguments. It is split into words, without a shell.
    """

    def __init__(self, line: str) -> None:
        try:
            self.words = shlex.split(line)
        except ValueError as error:
            raise InputError(f"the command {line!r} cannot be split into words: {error}") from error
        if not self.words or not shutil.which(self.words[0]):
            raise InputError(f"the command {line!r} does not start with a program that can be run")
        self.line = line

    def __repr__(self) -> str:
        return f"Command({self.line!r})"


def plain(value: Any) -> Any:
    """An argument as JSON data."""
    if isinstance(value, Log):
        columns = ("states", "actions", "rewards", "next_states")
        sizes = {"n_states": len(value.state_space), "n_actions": len(value.action_space)}
        return sizes | {name: getattr(value, name).tolist() for name in columns}
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


class Piped(Runner):
    """One process answers all requests; it is started again after a crash or a hang."""

    def __init__(
        self, command: Command, header: Mapping[str, Any], keys: Sequence[str], time_limit: float
    ) -> None:
        super().__init__(time_limit)
        self._command, self._keys = command, keys
        self._header = {"format_version": FORMAT_VERSION, **header}
        self._running: tuple[subprocess.Popen[bytes], IO[bytes]] | None = None

    def _call(self, arguments: Mapping[str, Any], limit: float) -> Any:
        self._running = self._running or self._start()
        process, errors = self._running
        request = json.dumps({**self._header, **arguments}, default=plain).encode() + b"\n"
        lines: queue.Queue[bytes] = queue.Queue()
        # Writing can block as well as reading, so the time limit covers both.
        threading.Thread(target=_exchange, args=(process, request, lines), daemon=True).start()
        try:
            line = lines.get(timeout=limit)
        except queue.Empty:
            self.close()
            raise TimeoutError from None
        if line:
            return self._parsed(line)
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)
        errors.seek(max(errors.seek(0, os.SEEK_END) - _SHOWN, 0))
        said = errors.read().decode(errors="replace").strip()
        self.close()
        ending = f"the program ended with status {process.returncode} and no answer"
        raise Fault("exception", ending + (f"; its last words were {said!r}" if said else ""))

    def _start(self) -> tuple["subprocess.Popen[bytes]", IO[bytes]]:
        errors = tempfile.TemporaryFile()  # noqa: SIM115
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        try:
            words = self._command.words
            return subprocess.Popen(words, stderr=errors, start_new_session=True, **pipes), errors
        except OSError as error:
            errors.close()
            raise InputError(f"{self._command.line!r} cannot be started: {error}") from error

    def _parsed(self, line: bytes) -> Any:
        try:
            answer = json.loads(line)
        except (ValueError, RecursionError):
            answer = None
        if isinstance(answer, dict) and answer.get("error") is not None:
            raise Fault("exception", f"the program reported {str(answer['error'])[:_SHOWN]!r}")
        found = [answer[key] for key in self._keys if isinstance(answer, dict) and key in answer]
        if not found:
            self.close()  # Its later lines may be out of step with the requests.
            text = line[:_SHOWN].decode(errors="replace").strip()
            wanted = " and ".join(map(json.dumps, self._keys))
            raise Fault("malformed", f"the program wrote {text!r}, not a JSON object with {wanted}")
        found = [np.nan if value is None else value for value in found]
        return found[0] if len(found) == 1 else tuple(found)

    def _is_cold(self) -> bool:
        return self._running is None

    def close(self) -> None:
        if self._running is None:
            return
        (process, errors), self._running = self._running, None
        if hasattr(os, "killpg"):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)  # A wrapper script's children end too.
        process.kill()
        process.wait()
        # A process that left the group may still hold a pipe, and closing that would block.
        streams = (process.stdin, process.stdout, errors)
        threading.Thread(target=_close_all, args=streams, daemon=True).start()


def _exchange(process: Any, request: bytes, lines: "queue.Queue[bytes]") -> None:
    line = b""
    with suppress(OSError, ValueError):
        process.stdin.write(request)
        process.stdin.flush()
    with suppress(OSError, ValueError):
        line = process.stdout.readline(_LONGEST_LINE)
    lines.put(line)


def _close_all(*streams: IO[bytes]) -> None:
    for stream in streams:
        with suppress(OSError):
            stream.close()
