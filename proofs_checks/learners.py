"""The methods of a learning curve: those of `fit`, and the user's own."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from drqi.core import policy as policies
from drqi.core.arrays import Floats
from drqi.core.errors import InputError, choose
from drqi.core.log import Log
from drqi.io.policies import as_policy
from drqi.learn.fit import fit
from drqi.learn.methods import METHODS
from drqi.proofs_checks.quantities import Model
from drqi.simulate.sound import SoundLog
from drqi.simulate.worlds import uniform_behaviour

Learner: TypeAlias = Callable[[Log, float, float], Any]
# A method's name, a learner of one's own, or arguments of `fit` that include `method`.
Given: TypeAlias = str | Learner | Mapping[str, Any]
Method: TypeAlias = Learner | dict[str, Any]

LABELS = {
    "tv": "DRQI (TV)",
    "wasserstein": "DRQI (Wasserstein)",
    "kl": "DRQI (KL)",
    "chi2": "DRQI (χ²)",
    "interval": "DRQI (intervals)",
    "likelihood": "Held-out likelihood",
    "evi": "EVI",
    "clone": "Behaviour cloning",
    "vi-lcb": "VI-LCB",
    "vi-lcb-bernstein": "VI-LCB (Bernstein)",
    "lcb-q": "LCB-Q",
    "drvi": "DRVI",
    "drvi-lcb": "DRVI-LCB",
    "lm-drqi": "LM-DRQI",
}
# The curve decides these, since it measures the loss with them.
_FIXED = ("log", "gamma", "horizon")
_COLUMNS = {"state_indices", "action_indices", "next_indices", "rewards", "terminated"}


def by_label(given: Mapping[str, Given] | Iterable[Given] | str | Learner) -> dict[str, Method]:
    """Methods that come without labels get the field's names, or their functions'."""
    if isinstance(given, Mapping):
        methods = {str(label): _method(each) for label, each in given.items()}
    else:
        several = [given] if isinstance(given, str) or callable(given) else given
        listed = [_method(each) for each in several]
        methods = {_label(each): each for each in listed}
        if len(methods) < len(listed):
            raise InputError("two methods have the same name, so pass {label: method}")
    if not methods:
        raise InputError("a curve needs at least one method")
    return methods


def _method(given: Given) -> Method:
    if callable(given):
        return given
    options = dict(given) if isinstance(given, Mapping) else {"method": given}
    if not callable(options.get("method")):
        choose(options.get("method"), "method", METHODS)
    for name in options:
        if name in _FIXED or name not in inspect.signature(fit).parameters:
            raise InputError(f"{name!r} is not an option that a method of a curve can set")
    return options


def _label(method: Method) -> str:
    chosen = method if callable(method) else method["method"]
    if isinstance(chosen, str):
        return LABELS.get(chosen, chosen)
    return str(getattr(chosen, "__name__", type(chosen).__name__))


class _Watched(SoundLog):
    """A table of counts that notes what a learner reads of it."""

    def __getattribute__(self, name: str) -> Any:
        super().__getattribute__("__dict__").setdefault("read", set()).add(name)
        return super().__getattribute__(name)

    @property
    def was_taken_for_rows(self) -> bool:
        read = self.__dict__["read"]
        return "episodes" in read or bool(read & _COLUMNS and "counts" not in read)


def learn(learner: Learner, log: Log, rows: Callable[[], Log], gamma: float, delta: float) -> Any:
    """A learner that takes each line of a table of counts for one row is run again on the rows."""
    if log.counts is None:
        return learner(log, gamma, delta)
    table = _Watched.of(log)
    assert isinstance(table, _Watched)
    try:
        policy = learner(table, gamma, delta)
        if not table.was_taken_for_rows:
            return policy
    except Exception:
        if not table.was_taken_for_rows:
            raise
        return learner(_listed(rows), gamma, delta)
    return learner(_listed(rows), gamma, delta)


def _listed(rows: Callable[[], Log]) -> Log:
    try:
        return rows()
    except InputError as error:
        raise InputError(
            f"the learner does not weigh the log by log.counts, so it needs single rows; {error}"
        ) from None


def probabilities(model: Model, policy: Any, horizon: int | None) -> Floats:
    """Any form of policy as a table. Where it names no action, all allowed ones are as likely."""
    acts = model.allowed.any(axis=1)
    if policy is None:
        raise InputError("the learner returned None, and not a policy")
    if callable(policy):
        acting = [model.state_space[at] for at in np.flatnonzero(acts).tolist()]
        policy = {state: policy(state) for state in acting}
    spaces = (model.state_space, model.action_space)
    policy = as_policy(policy)
    is_numbered = list(model.state_space) == list(range(model.n_states))
    if not (
        is_numbered
        or isinstance(policy, Mapping)
        or policies.goes_by_position(policy, *spaces, horizon, declared=True)
    ):
        known = set(model.state_space)
        steps = [
            {s: rule for s, rule in step.items() if s in known}
            for step in policies.by_label(policy, horizon)
        ]
        policy = steps if len(steps) > 1 else steps[0]
    given = policies.probabilities(policy, *spaces, horizon)
    weights = np.where(given.any(axis=-1, keepdims=True), given, uniform_behaviour(model))
    for step in weights.reshape(-1, *model.allowed.shape):
        policies.check_allowed(step, model.allowed, model.name_row)
    return np.asarray(weights * model.allowed)
