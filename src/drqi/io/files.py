"""A local file as bytes. No library sees its name, so none takes it for a pattern or a URL."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from drqi.core.errors import InputError

_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}


def compression(path: Path) -> str | None:
    return _COMPRESSIONS.get(path.suffix.lower())


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Errors of the system and of Arrow become an InputError that says "cannot read <name>"."""
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"cannot read {name}: {error}") from error


@contextmanager
def decompressed(path: Path) -> Iterator[Any]:
    """The content as a binary stream. Reading to its end verifies the checksum."""
    with reading(path), path.open("rb") as file, pa.input_stream(file, compression(path)) as stream:
        yield stream
