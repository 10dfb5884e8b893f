"""How functions become machine code, and when that code may be reused.

Compiled code allocates nothing, so it is built without Numba's reference counting, which makes it
quicker both to compile and to run. With NUMBA_DISABLE_JIT=1 the same functions run as Python.
"""

import hashlib
import logging
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import FunctionCache, NullCache
from numba.core.serialize import dumps
from numba.extending import intrinsic

_Function = TypeVar("_Function", bound=Callable[..., Any])

# The unit roundoff: one operation's greatest relative error.
ROUNDOFF = 2.0**-53

_IS_COMPILED = not numba.config.DISABLE_JIT  # type: ignore[attr-defined]
_INTERNAL = {"no_cpython_wrapper": True, "forceinline": True}


def kernel(function: _Function) -> _Function:
    """An entry point from Python. It is cached on disk, and releases the interpreter's lock."""
    compiled: Any = _compile(function, nogil=True)
    if hasattr(compiled, "py_func"):
        try:
            compiled._cache = _DiskCache(function)
        except (RuntimeError, AttributeError):  # No folder is writable, or Numba has changed.
            compiled._cache = _NoCache(function)
    return cast(_Function, compiled)


def helper(function: _Function) -> _Function:
    """A function that only compiled code calls."""
    return _compile(function, **_INTERNAL)


def template(function: _Function) -> _Function:
    """A helper that takes another as an argument. Copying it into callers keeps them cacheable."""
    return _compile(function, inline="always", **_INTERNAL)


def _unordered(function: _Function) -> _Function:
    """One step of a reduction that may run in any order, so that its loop can be vectorised."""
    return _compile(function, fastmath={"reassoc", "nsz", "nnan", "contract"}, **_INTERNAL)


def _compile(function: _Function, **options: Any) -> _Function:
    if not _IS_COMPILED:
        return np.errstate(all="ignore")(function)
    common = {"_nrt": False, "no_cfunc_wrapper": True, "error_model": "numpy"}
    return cast(_Function, numba.njit(**{"fastmath": {"contract"}, **common, **options})(function))


@_unordered
def add(total: float, term: float) -> float:
    return total + term


@_unordered
def lesser(a: float, b: float) -> float:
    return a if a < b else b


@_unordered
def greater(a: float, b: float) -> float:
    return a if a > b else b


def _emit_prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        entries = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(entries, [arguments[1]]), cgutils.voidptr_t)
        to_read, to_keep, of_data = map(cgutils.int32_t, (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, to_read, to_keep, of_data])
        return context.get_dummy_value()

    return numba.void(array, numba.int64), generate


# Asks the processor for an entry that will be read soon. The index may be out of bounds.
prefetch: Any = intrinsic(_emit_prefetch) if _IS_COMPILED else lambda array, index: None


@helper
def prefetch_span(array: Any, start: int, stop: int) -> None:
    """The processor finds the rest of a long span by itself."""
    for entry in range(start, min(stop + 7, start + 64), 8):
        prefetch(array, entry)


@cache
def source_digest(folder: Path) -> str:
    """A hash of all Python files in and under the folder."""
    texts = [file.read_bytes() for file in sorted(folder.rglob("*.py"))]
    return hashlib.sha256(b"".join(texts)).hexdigest()[:16]


def _announce(function: Callable[..., Any]) -> None:
    logging.getLogger("drqi").info("compiling kernels: %s", function.__module__.split(".")[-1])


class _CheckedFiles:
    """One file for each signature. Machine code that fails its checksum is never run."""

    def __init__(self, stem: Path) -> None:
        self._stem = stem

    def load(self, key: Any) -> Any:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, stored = content[:32], content[32:]
        if hashlib.sha256(stored).digest() != checksum:
            return None
        stored_key, compiled = pickle.loads(stored)
        return compiled if stored_key == key else None

    def save(self, key: Any, compiled: Any) -> None:
        path, stored = self._path(key), dumps((key, compiled))
        try:
            path.write_bytes(hashlib.sha256(stored).digest() + stored)
        except BaseException:
            path.unlink(missing_ok=True)
            raise

    def _path(self, key: Any) -> Path:
        """The key holds the types of the arguments, and the processor."""
        name = hashlib.sha256(repr((numba.__version__, key)).encode()).hexdigest()[:16]
        return Path(f"{self._stem}.{name}.nbc")


class _DiskCache(FunctionCache):
    """Numba's own cache watches one file, and would outlive an edit of a callee in another."""

    def __init__(self, function: Callable[..., Any]) -> None:
        FunctionCache.__init__(self, function)
        digest = source_digest(Path(__file__).parent)
        stem = Path(self._cache_path) / f"{self._impl.filename_base}.{digest}"
        self._cache_file: Any = _CheckedFiles(stem)

    def load_overload(self, signature: Any, context: Any) -> Any:
        loaded = FunctionCache.load_overload(self, signature, context)
        if loaded is None:
            _announce(self._py_func)
        return loaded

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # On a full disk, the next process compiles again.
            FunctionCache.save_overload(self, signature, compiled)


class _NoCache(NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> None:
        _announce(self._function)
