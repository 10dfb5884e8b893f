"""`load`: a saved result as the object that it was."""

import json
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from drqi.confidence.budget import Spending
from drqi.core.errors import InputError
from drqi.core.labels import ByState, plain
from drqi.io.results import RESULT_VERSION, Origin, with_origin
from drqi.io.tables.cells import read_label
from drqi.learn.checks.findings import Check
from drqi.learn.linear_policy import LinearPolicy
from drqi.learn.ranges import Ranges
from drqi.learn.results import BOUNDS, Certificate, Fit
from drqi.learn.shortfalls import Shortfall


def load(path: str | PathLike[str]) -> Fit | Certificate:
    """The result in a file that `save`, `drqi fit -o` or `drqi certify -o` wrote, in any format.

    A fit's policy knows which rows it was learned from, so `certify` can hold those out.
    """
    file = Path(path) / "result.json" if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise InputError(f"{file} does not exist as a local file")
    try:
        document = json.loads(file.read_bytes())
        if document["format_version"] > RESULT_VERSION:
            raise InputError(
                f"{file} has format version {document['format_version']}, and this drqi reads up "
                f"to {RESULT_VERSION}: upgrade drqi"
            )
        if document["format_version"] == 1:
            document = _from_version_1(document)
        return _fit(document) if document["kind"] == "fit" else _certificate(document)
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = "is not a result of `drqi fit` or `drqi certify`, or it is damaged"
        raise InputError(f"{file} {cause}") from error


def _from_version_1(document: Mapping[str, Any]) -> dict[str, Any]:
    """That version had no checks and no ledger, and knew states only as text."""
    settings = document["settings"]
    values = document["values" if document["kind"] == "fit" else "lower_values"]
    given = (settings[name] for name in ("gamma", "horizon", "reward_range", "return_range"))
    ranges = Ranges.of(*given)
    is_by_step = isinstance(values, list)
    floors = [ranges.floor(step) for step in range(len(values))] if is_by_step else ranges.floor()
    texts = values[0] if is_by_step else values
    return {
        **document,
        "checks": [],
        "ledger": [],
        "states": [label if str(label := read_label(text)) == text else text for text in texts],
        "default_value": floors,
        "origin": {"data_hash": document["data_hash"], "seed": settings["seed"]},
    }


def _fit(document: Mapping[str, Any]) -> Fit:
    states = [plain(state) for state in document["states"]]
    policy = _by_state(states, document["policy"], document["default_action"])
    origin = Origin(**document["origin"])
    if "weights" in document:
        weights = np.array(document["weights"], dtype=np.float64)
        policy = LinearPolicy(states, list(policy.values()), weights, _without_features, origin)
    else:
        policy = with_origin(policy, origin)
    values = _by_state(states, document["values"], document["default_value"])
    return Fit(policy, values, document["lower_bound"], **_remarks(document))


def _without_features(state: Hashable) -> Hashable:
    raise InputError(
        f"the saved policy does not list state {state!r}, and a file holds no features: take the "
        "action with the greatest features(state, action) @ policy.weights"
    )


def _certificate(document: Mapping[str, Any]) -> Certificate:
    values = document["lower_values"]
    if values is not None:
        states = [plain(state) for state in document["states"]]
        values = _by_state(states, values, document["default_value"])
    bounds = {name: document[name] for name in BOUNDS}
    return Certificate(**bounds, lower_values=values, **_remarks(document))


def _by_state(states: Sequence[Hashable], table: Any, default: Any) -> Any:
    if isinstance(table, list):
        return tuple(_by_state(states, *step) for step in zip(table, default, strict=True))
    return ByState({state: _plain(table[str(state)]) for state in states}, _plain(default))


def _plain(entry: Any) -> Any:
    return entry if isinstance(entry, float) else plain(entry)


def _remarks(document: Mapping[str, Any]) -> dict[str, Any]:
    shortfalls = [
        Shortfall(plain(each["state"]), plain(each["action"]), each["visits"], each["share"])
        for each in document["shortfalls"]
    ]
    settings = {
        name: tuple(value) if name.endswith("_range") and value else value
        for name, value in document["settings"].items()
    }
    return {
        "assumptions": tuple(document["assumptions"]),
        "checks": tuple(Check(**check) for check in document["checks"]),
        "warnings": tuple(document["warnings"]),
        "ledger": tuple(Spending(**entry) for entry in document["ledger"]),
        "settings": settings,
        "data_hash": str(document["data_hash"]),
        "_shortfalls": partial(tuple, shortfalls),
    }
