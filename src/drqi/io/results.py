"""Result files: JSON with a format version."""

import json
import math
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from drqi import __version__
from drqi.core.errors import InputError
from drqi.core.labels import ByState
from drqi.io import outputs

FORMAT_VERSION = 1
RESULT_VERSION = 2  # Fits and certificates.
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


class Origin(NamedTuple):
    """The log that a policy was learned from.

    seed: that of a random split. rows, rows_hash: the first rows of the log, beyond which the
    policy saw nothing, and the hash of their counts.
    """

    data_hash: str
    seed: int | None = None
    rows: int | None = None
    rows_hash: str | None = None


class LearnedPolicy(ByState[Any]):
    """A policy that remembers its origin, so that `certify` can tell which rows it has not seen."""

    def __init__(self, policy: Mapping[Any, Any], origin: Origin) -> None:
        super().__init__(policy, getattr(policy, "default", None))
        self.origin = origin
        self.deferred: tuple[Hashable, ...] = getattr(policy, "deferred", ())


def with_origin(policy: Any, origin: Origin) -> Any:
    if isinstance(policy, Mapping):
        return LearnedPolicy(policy, origin)
    return tuple(LearnedPolicy(step, origin) for step in policy)


def origin_of(policy: Any) -> Origin | None:
    """For a policy by step, the origin that all its steps share."""
    steps = policy if isinstance(policy, tuple | list) else [policy]
    origins = {step.origin if isinstance(step, LearnedPolicy) else None for step in steps}
    return origins.pop() if len(origins) == 1 else None


def saved_pair(output: Path) -> tuple[Path, Path]:
    """Where `drqi fit -o` puts the result and the policy."""
    kind = "" if output.is_dir() else output.suffix.lower()
    if kind == ".json":
        return output, output.with_suffix(".policy.csv")
    if kind == ".csv":
        return output.with_suffix(".result.json"), output
    return output / "result.json", output / "policy.csv"


def result_beside(policy: Path) -> Path | None:
    """The result that was saved together with this policy file, if it is still there."""
    candidates = (policy, policy.with_name(f"{Path(policy.stem).stem}.json"), policy.parent)
    pairs = map(saved_pair, candidates)
    return next((result for result, saved in pairs if saved == policy and result.is_file()), None)


def header(kind: str) -> dict[str, Any]:
    version = RESULT_VERSION if kind in ("fit", "certificate") else FORMAT_VERSION
    return {"format_version": version, "kind": kind, "drqi_version": __version__}


def keyed(table: Any) -> Any:
    """A mapping by state with its labels as text; a list of them if there is one per step."""
    if isinstance(table, Mapping):
        return {str(state): value for state, value in table.items()}
    return [keyed(step) for step in table]


def defaults(table: Any) -> Any:
    return table.default if isinstance(table, ByState) else [step.default for step in table]


def check_result_path(path: Path, kind: str) -> None:
    outputs.check_replaceable(path, f"a {kind} that drqi saved", outputs.is_document(kind))


def as_json(document: Any) -> str:
    try:
        return json.dumps(document, indent=2, allow_nan=False, default=str)
    except ValueError:
        return json.dumps(_without_infinities(document), indent=2, allow_nan=False, default=str)


def _without_infinities(part: Any) -> Any:
    """JSON has none. A label with one, as the edge of a last bin is, is kept as its text."""
    if isinstance(part, dict):
        return {key: _without_infinities(value) for key, value in part.items()}
    if isinstance(part, list):
        return list(map(_without_infinities, part))
    if isinstance(part, tuple):
        return part if tuple(map(_without_infinities, part)) == part else str(part)
    return str(part) if isinstance(part, float) and math.isinf(part) else part


def write_result(document: Mapping[str, Any], path: str | PathLike[str]) -> None:
    check_result_path(Path(path), document["kind"])
    text = as_json(document)
    with outputs.atomic_path(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


@contextmanager
def open_document(
    path: Path, complaint: str, *, newest: int = FORMAT_VERSION, kind: str | None = None
) -> Iterator[dict[str, Any]]:
    """The JSON object in a stored file, unless its format version is above `newest`.

    If the file is of another `kind`, or the block trips over its content, the InputError is the
    path followed by `complaint`, which may hold "{cause}".
    """
    try:
        document = json.loads(path.read_bytes())
        if kind is not None and document["kind"] != kind:
            raise ValueError(f"its kind is {document['kind']!r}")
        if not document["format_version"] <= newest:
            raise InputError(
                f"{path} has format version {document['format_version']}, and this drqi reads up "
                f"to {newest}: upgrade drqi"
            )
        yield document
    except InputError:
        raise
    except _MALFORMED as error:
        cause = f"it has no field {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} {complaint.format(cause=cause)}") from error
