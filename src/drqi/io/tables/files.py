"""Files as bytes and as text, and the formats that drqi knows only by name.

No library sees the name of a file, so none takes it for a pattern or a URL.
"""

import bz2
import codecs
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from drqi.core.errors import InputError


def _gzip(file: Any, mode: str) -> Any:
    # Without a name and a time, equal tables give equal files.
    return gzip.GzipFile("", mode, 6, file, mtime=0)


def _zstd(file: Any, mode: str) -> Any:
    return (pa.input_stream if mode == "rb" else pa.output_stream)(file, "zstd")


_CODECS: dict[str, Callable[..., Any]] = {
    ".gz": _gzip,
    ".gzip": _gzip,
    ".zst": _zstd,
    ".bz2": bz2.BZ2File,
    ".xz": lzma.LZMAFile,
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, pa.ArrowException)
_SAMPLE_BYTES = 2**20


class _Unread(NamedTuple):
    """A format that drqi does not read, and the way to one that it does."""

    name: str
    suffixes: str
    remedy: str


def _by_pandas(function: str) -> str:
    return f"Pass pandas.{function}(path) to drqi in Python, or save that with to_parquet"


_TO_DRN = "Export it as DRN: storm {} --exportbuild model.drn"
_UNREAD = (
    _Unread("a ZIP archive", ".zip", "Unpack it, and name the table in it"),
    _Unread("an archive", ".tar .tgz .7z .rar", "Unpack it, and name the table in it"),
    _Unread("compressed with LZ4 or Brotli", ".lz4 .br", "Decompress it first"),
    _Unread(
        "a pickle, which may run code when it is opened",
        ".pkl .pickle .joblib .pt .pth",
        "If you trust it, load it in Python and pass the frame, arrays or buffer to drqi",
    ),
    _Unread("an HDF5 file", ".h5 .hdf5 .hdf", "Pass its arrays to drqi in Python, as a mapping"),
    _Unread("a single NumPy array", ".npy", "Save the columns by name with numpy.savez"),
    _Unread("a MATLAB file", ".mat", "Save the columns with writetable, as CSV"),
    _Unread("an R data file", ".rds .rdata .rda", "Save the data frame with write.csv"),
    _Unread("a Stata file", ".dta", _by_pandas("read_stata")),
    _Unread("an SPSS file", ".sav .zsav", _by_pandas("read_spss")),
    _Unread("a SAS file", ".sas7bdat .xpt", _by_pandas("read_sas")),
    _Unread("an ORC file", ".orc", _by_pandas("read_orc")),
    _Unread("an XML file", ".xml", _by_pandas("read_xml")),
    _Unread("an Avro file", ".avro", "Pass polars.read_avro(path) to drqi in Python"),
    _Unread("a TFRecord file", ".tfrecord .tfrecords", "Pass its RLDS episodes to drqi in Python"),
    _Unread("a database", ".db .sqlite .sqlite3 .duckdb", "Export the table as CSV or Parquet"),
    _Unread("an Apple Numbers file", ".numbers", "Export it as CSV or as an Excel workbook"),
    _Unread("a document", ".html .htm .pdf .doc .docx", "Save its table as CSV"),
    _Unread("a PRISM program", ".prism .nm .pm", _TO_DRN.format("--prism FILE")),
    _Unread("a JANI model", ".jani", _TO_DRN.format("--jani FILE")),
    _Unread(
        "one of PRISM's explicit model files",
        ".tra .lab .sta .srew .trew",
        "Export the model as DRN, or write a table of state, action, next_state, probability and "
        "reward",
    ),
)
# How files begin that are no text, for one whose suffix does not say what it is.
_SIGNATURES = {
    b"PK\x03\x04": "a ZIP archive or a workbook (.xlsx, .ods)",
    b"\xd0\xcf\x11\xe0": "an Excel workbook (.xls)",
    b"PAR1": "a Parquet file (.parquet)",
    b"FEA1": "a Feather file (.feather)",
    b"ARROW1": "an Arrow file (.arrow)",
    b"\x1f\x8b": "compressed with gzip (.gz)",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard (.zst)",
    b"\xfd7zXZ": "compressed with xz (.xz)",
    b"BZh9": "compressed with bzip2 (.bz2)",
    b"\x89HDF": "an HDF5 file (.h5)",
    b"SQLite format": "a database (.sqlite)",
    b"\x80\x04": "a pickle (.pkl)",
    b"\x80\x05": "a pickle (.pkl)",
}


def suffix(path: Path) -> str:
    """The suffix that names the format, in lower case and without that of a compression.

    >>> suffix(Path("log.CSV.gz"))
    '.csv'
    """
    return (path.with_suffix("") if is_compressed(path) else path).suffix.lower()


def unread(path: Path) -> _Unread | None:
    return next((each for each in _UNREAD if suffix(path) in each.suffixes.split()), None)


def refuse_unread(path: Path) -> None:
    """Refuse a format that drqi does not read, by its name and with a way to convert it."""
    if found := unread(path):
        raise InputError(f"{path} is {found.name}, and drqi does not read it. {found.remedy}")


def require_file(path: Path) -> None:
    with reading(path):
        if path.is_dir() and any(map(_is_parquet_part, path.rglob("*"))):
            raise InputError(
                f"{path} is a folder of Parquet parts, which does not say in what order they were "
                "logged. Join them in that order, or pass pyarrow.parquet.read_table(folder) to "
                "drqi in Python, with the columns episode and step, or time"
            )
        if not path.is_file():
            cause = "is not a regular file" if path.exists() else "does not exist as a local file"
            raise InputError(f"{path} {cause}")


def _is_parquet_part(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Errors of the system and of a damaged file become an InputError: "cannot read <name>"."""
    try:
        yield
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {name}: {cause}") from error


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _CODECS


@contextmanager
def compressed(path: Path) -> Iterator[Any]:
    """A binary stream to write to, with the compression that the suffix names."""
    with path.open("wb") as file, _CODECS[path.suffix.lower()](file, "wb") as stream:
        yield stream


@contextmanager
def decompressed(path: Path) -> Iterator[Any]:
    """The content as a binary stream. Reading to its end verifies the checksum."""
    require_file(path)
    codec = _CODECS.get(path.suffix.lower())
    with reading(path), path.open("rb") as file, codec(file, "rb") if codec else file as stream:
        yield stream


@contextmanager
def opened_text(path: Path, encoding: str | None = None) -> Iterator[io.TextIOWrapper]:
    """The content as text, without a byte-order mark and with its line ends as they are."""
    codec = _codec(encoding or "utf-8")
    with decompressed(path) as content:
        _check_beginning(path, content.read(_SAMPLE_BYTES), codec)
    try:
        with decompressed(path) as content:
            yield io.TextIOWrapper(content, "utf-8-sig" if codec == "utf-8" else codec, newline="")
    except UnicodeError as error:
        raise _not_text(path, codec) from error


def _codec(encoding: str) -> str:
    try:
        "".encode(encoding)  # This refuses codecs that are not for text, too.
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{encoding!r} is no encoding; try cp1252 or utf-16") from error
    return codecs.lookup(encoding).name.removesuffix("-sig")


def _check_beginning(path: Path, beginning: bytes, codec: str) -> None:
    """Refuse what would be decoded without an error, but not to the text that was saved."""
    for signature, what in _SIGNATURES.items():
        if beginning.startswith(signature):
            raise InputError(f"{path} is not text, but {what}: give it that suffix")
    if b"\0" in beginning[:8] and b"\0" not in "a".encode(codec):  # As UTF-16 has between letters.
        raise _not_text(path, codec)
    with suppress(UnicodeError):
        if codec != "utf-8" and not codecs.utf_8_decode(beginning)[0].isascii():
            raise InputError(
                f"{path} is UTF-8 text, which the encoding {codec} would garble. Save all tables "
                "in one encoding"
            )


def _not_text(path: Path, codec: str) -> InputError:
    return InputError(
        f"{path} is not {codec.upper()} text. Save it as UTF-8, or name its encoding, as with "
        'encoding="cp1252" (--encoding cp1252) for Excel\'s plain CSV, and utf-16 for what Windows '
        "calls Unicode"
    )
