"""A policy file, and the result that `drqi fit` saved beside it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from drqi.core.errors import InputError
from drqi.io import outputs
from drqi.io.policies import read_policy
from drqi.io.results import check_result_path, result_beside
from drqi.learn.loading import load
from drqi.learn.results import Fit


def read(path: Path) -> Any:
    """The policy in a file. If it is as `drqi fit` wrote it, it knows its origin."""
    if path.is_dir() or (path.is_file() and "format_version" in outputs.json_object(path)):
        saved = load(path)
        if not isinstance(saved, Fit):
            raise InputError(f"{path} is a certificate, which holds no policy")
        return saved.policy
    policy = read_policy(path)
    return _as_saved(policy, result_beside(path)) or policy


def check_pair(result: Path, policy: Path) -> None:
    """Refuse to replace anything but an earlier fit, and its policy as it was saved."""
    check_result_path(result, "fit")

    def is_own(path: Path) -> bool:
        try:
            return _as_saved(read_policy(path), result) is not None
        except InputError:
            return False

    outputs.check_replaceable(policy, f"the policy of a fit saved in {result}", is_own)


def _as_saved(policy: Any, result: Path | None) -> Any:
    """The policy of the result, if that is this one."""
    if result is None or not result.is_file() or not outputs.is_document("fit")(result):
        return None
    saved = load(result)
    return saved.policy if isinstance(saved, Fit) and _text(saved.policy) == _text(policy) else None


def _text(policy: Any) -> Any:
    if not isinstance(policy, Mapping):
        return [_text(step) for step in policy]
    rules = {str(state): str(action) for state, action in policy.items()}
    return rules, str(getattr(policy, "default", None))
