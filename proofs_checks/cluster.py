"""Runs on a Dask cluster, with a message for each way in which a cluster can let them down."""

import logging
import operator
import pickle
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from typing import Any

from drqi.core.errors import InputError, SolverError

_POLL_SECONDS, _ANSWER_SECONDS = 0.1, 2


class WorkersLost(SolverError):
    """The runs could not be finished, for want of workers that can make them."""


@dataclass(frozen=True)
class _Parcel:
    """What every task shares. A task itself is only a number, which Dask cannot misread."""

    work: Callable[..., Any]
    arguments: list[tuple[Any, ...]]
    version: str

    def __call__(self, run: int) -> Any:
        if (found := metadata.version("drqi")) != self.version:
            raise WorkersLost(f"a worker has drqi {found}; install {self.version} on every worker")
        return self.work(*self.arguments[run])


def made(
    work: Callable[..., Any], runs: Mapping[str, tuple[Any, ...]], scheduler: Any
) -> Iterator[tuple[str, Any]]:
    """Each run's name and result, as they finish. `scheduler` is an address or a client."""
    with _connected(scheduler) as client:
        from distributed.protocol.pickle import dumps

        # As bytes, the work needs no drqi on the scheduler, and a worker that cannot load it raises
        # an ordinary error. As a task, unlike scattered data, it outlives the worker that held it.
        packed = dumps(_Parcel(work, list(runs.values()), metadata.version("drqi")))
        parcel = client.submit(pickle.loads, packed, pure=False)
        pending = {
            client.submit(operator.call, parcel, at, pure=False): name
            for at, name in enumerate(runs)
        }
        try:
            yield from _finished(client, parcel, pending)
        finally:
            for future in (*pending, parcel):
                future.release()


@contextmanager
def _connected(scheduler: Any) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("a scheduler needs Dask: install drqi with its extra `dask`") from error
    if isinstance(scheduler, Client):
        yield scheduler
        return
    try:
        client = Client(scheduler, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"{scheduler!r} is not the address of a scheduler: {error}") from error
    except OSError as error:
        raise InputError(f"no scheduler answers at {scheduler}") from error
    logger = logging.getLogger("distributed.client")
    try:
        yield client
    finally:
        # A client that is still trying to reconnect logs a traceback when it is closed.
        was_disabled, logger.disabled = logger.disabled, True
        client.close()
        logger.disabled = was_disabled


def _finished(client: Any, parcel: Any, pending: dict[Any, str]) -> Iterator[tuple[str, Any]]:
    import dask
    from distributed import KilledWorker
    from distributed.comm.core import CommClosedError

    patience = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    address, last_seen = client.scheduler.address, time.monotonic()
    while pending:
        # Runs that succeeded come first, so that they are kept if another one failed.
        ready = sorted((f for f in pending if f.done()), key=lambda f: f.status != "finished")
        try:
            for future in ready:
                name = pending[future]
                yield name, future.result(timeout=patience)
                del pending[future]
            if not ready:
                time.sleep(_POLL_SECONDS)
            if ready or client.nthreads(callback_timeout=_ANSWER_SECONDS):
                last_seen = time.monotonic()
        except TimeoutError:
            pass  # A result went with its worker, or the scheduler did. The next round tells.
        except KilledWorker as error:
            raise WorkersLost(
                f"each worker that tried run {name} died, perhaps for lack of memory"
            ) from error
        except Exception as error:
            if client.status != "running" or isinstance(error, CancelledError | CommClosedError):
                raise WorkersLost(f"the scheduler at {address} was lost") from error
            if parcel.status == "error":
                raise WorkersLost(
                    f"a worker cannot load the work ({error}). Every worker needs drqi, and the "
                    "module of any learner of your own"
                ) from error
            raise
        if time.monotonic() - last_seen > patience:
            raise WorkersLost(
                f"the cluster has had no worker for {patience:g} seconds; start one with "
                f"`dask worker {address}`"
            )
