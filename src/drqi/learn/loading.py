"""Saved results, as the objects that they were, and the policy files beside them."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from drqi.confidence.budget import Spending
from drqi.core.errors import InputError
from drqi.core.labels import ByState, plain
from drqi.core.policy import AS_LOGGED, DeferringPolicy, defers
from drqi.io import outputs
from drqi.io.policies import read_policy
from drqi.io.results import (
    RESULT_VERSION,
    Origin,
    check_result_path,
    open_document,
    result_beside,
    with_origin,
)
from drqi.io.tables.cells import read_label
from drqi.learn.checks.findings import Check
from drqi.learn.methods.linear_features import LinearPolicy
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
    complaint = "is not a result of `drqi fit` or `drqi certify`, or it is damaged"
    with open_document(file, complaint, newest=RESULT_VERSION) as stored:
        document = _from_version_1(stored) if stored["format_version"] == 1 else stored
        return _fit(document) if document["kind"] == "fit" else _certificate(document)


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
    if "deferred" in document:
        policy = _deferring(states, document["policy"], document["deferred"])
    else:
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
    # A certificate without a bound on the gain still implies one.
    beaten = document["baseline_upper_bound"]
    implied = {"gain_lower_bound": None if beaten is None else document["lower_bound"] - beaten}
    bounds: dict[str, Any] = {name: {**implied, **document}[name] for name in BOUNDS}
    return Certificate(**bounds, lower_values=values, **_remarks(document))


def _by_state(states: Sequence[Hashable], table: Any, default: Any) -> Any:
    if isinstance(table, list):
        return tuple(_by_state(states, *step) for step in zip(table, default, strict=True))
    return ByState({state: _plain(table[str(state)]) for state in states}, _plain(default))


def _deferring(states: Sequence[Hashable], table: Any, deferred: Any) -> Any:
    if isinstance(table, list):
        return tuple(_deferring(states, *step) for step in zip(table, deferred, strict=True))
    chosen = {state: _plain(table[str(state)]) for state in states if str(state) in table}
    return DeferringPolicy(chosen | dict.fromkeys(map(plain, deferred), AS_LOGGED))


def _plain(entry: Any) -> Any:
    if isinstance(entry, dict):
        return {plain(action): share for action, share in entry["probabilities"]}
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


def read(path: Path, encoding: str | None = None) -> Any:
    """The policy in a file. If it is as `drqi fit` wrote it, it knows its origin."""
    if path.is_dir() or (path.is_file() and "format_version" in outputs.json_object(path)):
        saved = load(path)
        if not isinstance(saved, Fit):
            raise InputError(f"{path} is a certificate, which holds no policy")
        return saved.policy
    saved = _as_saved(path, result_beside(path))
    return read_policy(path, encoding=encoding) if saved is None else saved


def check_pair(result: Path, policy: Path) -> None:
    """Refuse to replace anything but an earlier fit, and its policy as it was saved."""
    check_result_path(result, "fit")

    def is_own(path: Path) -> bool:
        try:
            return _as_saved(path, result) is not None
        except InputError:
            return False

    outputs.check_replaceable(policy, f"the policy of a fit saved in {result}", is_own)


def _as_saved(path: Path, result: Path | None) -> Any:
    """The policy of the result, if that is the one in the file."""
    if result is None or not result.is_file() or not outputs.is_document("fit")(result):
        return None
    try:
        policy = read_policy(path)
    except InputError:  # Then it is not as drqi saved it, and may have another encoding.
        return None
    saved = load(result)
    return saved.policy if isinstance(saved, Fit) and _text(saved.policy) == _text(policy) else None


def _text(policy: Any) -> Any:
    if not isinstance(policy, Mapping):
        return [_text(step) for step in policy]
    rules = {str(state): str(action) for state, action in policy.items()}
    return rules, str(getattr(policy, "default", None)), defers(policy)
