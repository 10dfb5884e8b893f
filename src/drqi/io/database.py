"""DuckDB, confined to local files and to a fixed amount of memory."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa

from drqi.core.errors import InputError

BATCH_ROWS = 2**17

_SETTINGS: dict[str, str | int] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "memory_limit": "400MB",
    # Each thread needs buffers of its own within that limit.
    "threads": 2,
}


@contextmanager
def connect(task: str) -> Iterator[duckdb.DuckDBPyConnection]:
    """A private database. Its errors become an InputError that says "cannot <task>"."""
    with TemporaryDirectory(prefix="drqi-") as spill:
        try:
            with duckdb.connect(config={**_SETTINGS, "temp_directory": spill}) as database:
                database.execute("SET enable_progress_bar = false")
                yield database
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise InputError(f"cannot {task}: {_cause(error)}") from error


def batches(result: duckdb.DuckDBPyRelation) -> pa.RecordBatchReader:
    # DuckDB 1.5 deprecated the old name, and no other call streams batches of a chosen size.
    read = getattr(result, "to_arrow_reader", None) or result.fetch_arrow_reader
    return read(BATCH_ROWS)


def only(path: Path) -> str:
    """The pattern that matches this local file alone, whatever its name looks like."""
    return glob.escape(str(path.absolute()))


def _cause(error: Exception) -> str:
    """DuckDB's message, without its advice on options that are not the user's to set."""
    text = str(error)
    for advice in ("Possible ", "Try ", "LINE 1", "\n  file ="):
        text = text.partition(advice)[0]
    return "; ".join(line.strip()[:200] for line in text.splitlines()[:5] if line.strip())
