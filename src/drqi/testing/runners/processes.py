"""A function in a child process, and process groups that end with their owner."""

import multiprocessing
import os
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from drqi.core.errors import InputError
from drqi.testing.outcomes import Fault
from drqi.testing.runners.runner import Reply, Runner, Subject

CAN_FORK = hasattr(os, "fork")


class Group:
    """A process group that is killed when this process ends, even if that is by a signal.

    Its leader waits for the end of a pipe that only this process holds.
    """

    def __init__(self) -> None:
        self._leader = subprocess.Popen(
            ["/bin/sh", "-c", "read _; kill -KILL 0"], stdin=subprocess.PIPE, process_group=0
        )
        self.id = self._leader.pid

    def join(self) -> None:
        """Move a forked child into the group."""
        os.setpgid(0, self.id)
        self._let_go()

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.id, signal.SIGKILL)
        self._let_go()
        self._leader.wait()

    def _let_go(self) -> None:
        assert self._leader.stdin is not None
        self._leader.stdin.close()


class Forked(Runner):
    """A child process, which can be stopped in any code and may crash without harm."""

    def __init__(self, subject: Subject, time_limit: float) -> None:
        if not CAN_FORK:
            raise InputError("isolate needs a system that can fork, such as Linux or macOS")
        super().__init__(time_limit)
        self._subject = subject
        self._child: tuple[Any, Connection[Any, Any], Group] | None = None

    def call(self, arguments: Mapping[str, Any], limit: float) -> Reply | Fault:
        if self._child is None:
            context, group = multiprocessing.get_context("fork"), Group()
            ours, theirs = context.Pipe()
            process = context.Process(target=self._serve, args=(theirs, ours, group))
            process.start()
            self._child = process, ours, group
            theirs.close()
        process, pipe, _ = self._child
        try:
            pipe.send(arguments)
            if pipe.poll(limit):
                reply: Reply | Fault = pipe.recv()
                return reply
        except (EOFError, ConnectionError):
            self.close()
            ending = f"its process ended with status {process.exitcode}"
            return Fault("exception", ending, origin=ending)
        self.close()
        raise TimeoutError

    def _serve(
        self, pipe: "Connection[Any, Any]", parents_end: "Connection[Any, Any]", group: Group
    ) -> None:
        group.join()
        parents_end.close()
        with suppress(EOFError):
            while True:
                reply = self._subject.call(pipe.recv())
                try:
                    pipe.send(reply)
                except Exception as error:
                    pipe.send(Fault("malformed", f"its answer cannot be pickled: {error}"))

    def is_cold(self) -> bool:
        return self._child is None

    def close(self) -> None:
        if self._child is not None:
            (process, pipe, group), self._child = self._child, None
            group.kill()
            process.kill()
            process.join()
            pipe.close()
