"""Which reader a source gets, and which writer a path."""

from collections.abc import Callable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple, TypeAlias
from zipfile import BadZipFile

import numpy as np

from drqi.core.errors import InputError
from drqi.io.tables import buffers, files, memory, minari, writers
from drqi.io.tables.delimited import Delimited
from drqi.io.tables.headers import Layout
from drqi.io.tables.readers import Reader
from drqi.io.tables.typed import Feather, Json, Parquet
from drqi.io.tables.workbook import Workbook

Writer: TypeAlias = Callable[[Mapping[str, Any], Path], None]
_Opener: TypeAlias = Callable[[Path, Layout, str | None], Reader]
# NumPy reads an array's header as Python, before the archive's checksum can object.
_NOT_NPZ = (AttributeError, BadZipFile, EOFError, RuntimeError, SyntaxError, TokenError, ValueError)


class _Format(NamedTuple):
    suffixes: str
    open: _Opener
    write: Writer | None = None


def _delimited(path: Path, layout: Layout, encoding: str | None) -> Reader:
    return Delimited(path, layout.score, encoding)


def _json(path: Path, _: Layout, encoding: str | None) -> Reader:
    return Json(path, encoding)


def _numpy(path: Path, *_: object) -> Reader:
    with files.reading(path), path.open("rb") as file:
        try:
            arrays = dict(np.load(file, allow_pickle=False).items())
        except _NOT_NPZ as error:
            cause = (
                "it is not an archive of NumPy arrays of numbers or text. A column of Python "
                "objects must be saved as column.astype(str)"
            )
            raise InputError(f"cannot read {path}: {cause}") from error
    return _unpacked(arrays, str(path))


def _model(path: Path, *_: object) -> Reader:
    raise InputError(f"{path} is a model in Storm's DRN format, and a table is needed here")


_CSV = _Format(".csv", _delimited, partial(writers.delimited, ","))
_FORMATS = (
    _Format(".tsv .tab", _delimited, partial(writers.delimited, "\t")),
    _Format(".parquet .pq", lambda path, *_: Parquet(path), writers.parquet),
    _Format(
        ".feather .arrow .ipc", lambda path, *_: Feather(path), partial(writers.feather, False)
    ),
    _Format(".arrows", lambda path, *_: Feather(path), partial(writers.feather, True)),
    _Format(".jsonl .ndjson", _json, partial(writers.json_rows, False)),
    _Format(".json", _json, partial(writers.json_rows, True)),
    _Format(".xlsx .xlsm .xlsb .xls .ods", lambda path, layout, _: Workbook(path, layout)),
    _Format(".npz", _numpy),
    _Format(".drn", _model),
)


def reader_of(source: Any, layout: Layout, encoding: str | None) -> Reader:
    if isinstance(source, str | PathLike):
        return _of_file(Path(source), layout, encoding)
    if hasattr(source, "iterate_episodes"):
        return minari.from_dataset(source)
    source = memory.collected(source)
    if hasattr(source, "__arrow_c_stream__") or hasattr(source, "columns"):
        return memory.Arrays(source, "the table")
    return _unpacked(source, "the table")


def writer_of(path: Path) -> Writer:
    write = _format(path).write
    if write is None or files.unread(path):
        raise InputError(
            f"cannot write {path}, since drqi writes no {files.suffix(path)} files: use .csv, "
            ".tsv, .parquet, .feather or .jsonl"
        )
    return write


def _format(path: Path) -> _Format:
    return next((each for each in _FORMATS if files.suffix(path) in each.suffixes.split()), _CSV)


def _of_file(path: Path, layout: Layout, encoding: str | None) -> Reader:
    with files.reading(path):
        folder = minari.folder_of(path)
    if folder:
        return minari.from_folder(folder)
    files.require_file(path)
    files.refuse_unread(path)
    return _format(path).open(path, layout, encoding)


def _unpacked(source: Any, name: str) -> Reader:
    if buffer := buffers.unpacked(source):
        reader = memory.Arrays(buffer.columns, name)
        reader.copies = buffer.copies
        return reader
    raise InputError(
        "a table must be a path, a data frame, a mapping of columns, a replay buffer or a Minari "
        f"dataset, not a {type(source).__name__}"
    )
