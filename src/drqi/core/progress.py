"""A line in the log now and then, while a long computation runs."""

import logging
import time

_SECONDS_BETWEEN = 5.0


class Progress:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def report(self, message: str, *values: float) -> None:
        now = time.monotonic()
        if now - self._last >= _SECONDS_BETWEEN:
            self._last = now
            logging.getLogger("drqi").info(message, *values)
