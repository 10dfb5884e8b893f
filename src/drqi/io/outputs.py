"""Writing a file whole or not at all, and over no file but drqi's own output of the same kind."""

import json
import os
import re
import shutil
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from drqi.core.errors import InputError

_POINTS_PER_INCH = 72
_VECTOR_SIZE = re.compile(rb'(?:/MediaBox \[ |viewBox=")0 0 ([0-9]+\.?[0-9]*) ([0-9]+\.?[0-9]*)')


@contextmanager
def atomic_path(path: str | PathLike[str]) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` only if the block succeeds.

    It keeps the permissions of the file that it replaces. An OSError becomes an InputError.
    """
    with _writing(path):
        target = Path(os.path.realpath(path))
        with TemporaryDirectory(dir=_check_place(target, path), prefix=".drqi-") as folder:
            draft = Path(folder) / target.name
            yield draft
            if target.exists():
                shutil.copymode(target, draft)
            target.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(target)


def check_replaceable(path: Path, what: str, is_own: Callable[[Path], bool]) -> None:
    """Refuse a path that holds anything but `what`. An empty file holds nothing to lose."""
    with _writing(path):
        _check_place(Path(os.path.realpath(path)), path)
        is_foreign = path.exists() and path.stat().st_size and not is_own(path)
    if is_foreign:
        raise InputError(
            f"{path} exists and is not {what}, so drqi will not overwrite it: choose another "
            "path, or remove the file"
        )


def _check_place(target: Path, path: str | PathLike[str]) -> Path:
    """The nearest folder above the target that exists, if a file can be put there."""
    if target.is_dir():
        raise InputError(f"{path} is a folder; name a file in it")
    if os.path.lexists(target) and not target.is_file():
        raise InputError(f"{path} is not a regular file, so it cannot be replaced")
    above = next(parent for parent in target.parents if parent.exists())
    if not above.is_dir():
        raise InputError(f"cannot write {path}, since {above} is not a folder")
    for place in (above, target) if target.exists() else (above,):
        if not os.access(place, os.W_OK):
            raise InputError(f"cannot write {path}, since {place} is read-only")
    return above


@contextmanager
def _writing(path: str | PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # The path may lie in the folder of another draft, which no user has heard of.
        name = Path(path).name if Path(path).parent.name.startswith(".drqi-") else path
        raise InputError(f"cannot write {name}: {error.strerror or error}") from error


def beginning(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1024)


def json_object(path: Path) -> dict[str, Any]:
    """The object that the file holds; an empty one if it holds anything else."""
    if not beginning(path).startswith(b"{"):
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, RecursionError):
        return {}


def is_document(kind: str) -> Callable[[Path], bool]:
    """A test for drqi's JSON documents of this kind."""

    def is_own(path: Path) -> bool:
        document = json_object(path)
        return document.get("kind") == kind and "format_version" in document

    return is_own


def is_figure(path: Path, sizes: Iterable[tuple[float, float]], dpi: int) -> bool:
    """Whether Matplotlib drew this PNG, SVG or PDF, in one of these unusual sizes in inches."""
    content = path.read_bytes()
    if b"https://matplotlib.org" not in content:
        return False
    if content.startswith(b"\x89PNG"):
        (width, height), unit = struct.unpack(">II", content[16:24]), dpi
    elif box := _VECTOR_SIZE.search(content):
        (width, height), unit = map(float, box.groups()), _POINTS_PER_INCH
    else:
        return False
    # Pixels are whole, so a side may be short by one.
    return any(abs(width - w * unit) < 1.5 and abs(height - h * unit) < 1.5 for w, h in sizes)
