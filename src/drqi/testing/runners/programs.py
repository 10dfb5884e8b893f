"""A program in any language: one JSON request per line, and one JSON answer per line."""

import json
import os
import queue
import re
import shlex
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, Any

import numpy as np

from drqi.core.errors import InputError
from drqi.core.log import Log
from drqi.testing.outcomes import FORMAT_VERSION, Fault
from drqi.testing.runners.processes import CAN_FORK, Group
from drqi.testing.runners.runner import Reply, Runner

_LONGEST_LINE = 2**24
_SHOWN = 300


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
        self._running: tuple[subprocess.Popen[bytes], IO[bytes], Group | None] | None = None

    def call(self, arguments: Mapping[str, Any], limit: float) -> Reply | Fault:
        self._running = self._running or self._start()
        process, errors, _ = self._running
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
        words = f"; its last words were {said!r}" if said else ""
        return Fault("exception", ending + words, origin=ending)

    def _start(self) -> tuple["subprocess.Popen[bytes]", IO[bytes], Group | None]:
        errors, group = tempfile.TemporaryFile(), Group() if CAN_FORK else None  # noqa: SIM115
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        try:
            words, leader = self._command.words, None if group is None else group.id
            process = subprocess.Popen(words, stderr=errors, process_group=leader, **pipes)
        except OSError as error:
            errors.close()
            if group is not None:
                group.kill()
            raise InputError(f"{self._command.line!r} cannot be started: {error}") from error
        return process, errors, group

    def _parsed(self, line: bytes) -> Reply | Fault:
        try:
            answer = json.loads(line)
        except (ValueError, RecursionError):
            answer = None
        if isinstance(answer, dict) and answer.get("error") is not None:
            said = str(answer["error"])[:_SHOWN]
            origin = re.split(r"[-\d\[]", said)[0]  # The numbers of one message vary.
            return Fault("exception", f"the program reported {said!r}", origin=origin)
        found = [answer[key] for key in self._keys if isinstance(answer, dict) and key in answer]
        if not found:
            self.close()  # Its later lines may be out of step with the requests.
            text = line[:_SHOWN].decode(errors="replace").strip()
            wanted = " and ".join(map(json.dumps, self._keys))
            return Fault(
                "malformed", f"the program wrote {text!r}, not a JSON object with {wanted}"
            )
        found = [np.nan if value is None else value for value in found]
        return Reply(found[0] if len(found) == 1 else tuple(found))

    def is_cold(self) -> bool:
        return self._running is None

    def close(self) -> None:
        if self._running is None:
            return
        (process, errors, group), self._running = self._running, None
        if group is not None:
            group.kill()  # A wrapper script's children end too.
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
