"""Ctrl-C and SIGTERM unwind the stack, so that every temporary file is removed."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from drqi.cli.output import complain

_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]
_SECONDS_TO_REPEAT = 0.2


@contextmanager
def stoppable() -> Iterator[None]:
    """After a signal the block ends with status 128 + its number, whatever was raised meanwhile.

    Libraries turn a KeyboardInterrupt into errors of their own, and drop one that is raised in a
    callback. So the signal is remembered, and is repeated until the block has ended.
    """
    received: list[int] = []
    has_ended = threading.Event()

    def repeat() -> None:
        while not has_ended.wait(_SECONDS_TO_REPEAT):
            if received:
                signal.raise_signal(received[0])

    def stop(number: int, _: FrameType | None) -> None:
        is_unwinding = bool(received) and sys.exception() is not None
        received.append(number)
        if not is_unwinding and not has_ended.is_set():
            raise KeyboardInterrupt

    repeater = threading.Thread(target=repeat, daemon=True)
    is_main = threading.current_thread() is threading.main_thread()
    # Under nohup, or in the background of a script, a signal is ignored on purpose.
    heard = [each for each in _SIGNALS if is_main and signal.getsignal(each) != signal.SIG_IGN]
    repeater.start()  # Within the handler, a second signal could interrupt this.
    earlier = {each: signal.signal(each, stop) for each in heard}
    try:
        yield
    except BaseException:
        if not received:
            raise
    finally:
        has_ended.set()
        repeater.join()
        for each, handler in earlier.items():
            signal.signal(each, handler)
    if received:
        complain(f"Stopped by {signal.Signals(received[0]).name}.")
        sys.exit(128 + received[0])
