"""A hash of what results depend on, so that runs are never resumed after their inputs changed."""

from collections.abc import Mapping
from functools import partial
from pickle import PicklingError
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import joblib

from drqi.core.linear import LinearMDP
from drqi.core.mdp import MDP


def fingerprint(thing: object) -> str:
    """A function counts by its code, and by the values, functions and classes that it uses.

    Those that it imports from other modules count only by name.
    """
    return str(joblib.hash(_described(thing, {})))


def _described(thing: Any, seen: dict[int, tuple[int, object]]) -> Any:
    """`seen` holds on to what can be part of a cycle, so that no other object gets its id."""
    if isinstance(thing, list | dict | FunctionType | type):
        if id(thing) in seen:
            return "seen", seen[id(thing)][0]
        seen[id(thing)] = len(seen), thing
    inner = partial(_described, seen=seen)
    match thing:
        case MDP():
            table = thing.outcomes
            moves = (table.indptr, table.columns, table.weights, table.rewards, table.ends)
            spaces = (list(thing.state_space), list(thing.action_space))
            return inner((moves, thing.pair_rewards, thing.gamma, thing.start, repr(spaces)))
        case LinearMDP():
            return inner((thing.features, thing.measures, thing.theta, thing.gamma, thing.start))
        case Mapping():
            return [(repr(key), inner(value)) for key, value in thing.items()]
        case list() | tuple():
            return [inner(each) for each in thing]
        case set() | frozenset():
            return sorted(map(repr, thing))
        case partial():
            return inner((thing.func, thing.args, thing.keywords))
        case MethodType():
            return inner(
                (thing.__func__, type(thing.__self__), getattr(thing.__self__, "__dict__", None))
            )
        case FunctionType():
            return inner((thing.__code__, thing.__defaults__, thing.__kwdefaults__, _used(thing)))
        case CodeType():
            return inner((thing.co_code, thing.co_names, thing.co_consts))
        case type():
            own = {
                k: v for k, v in vars(thing).items() if isinstance(v, FunctionType) or k[0] != "_"
            }
            return thing.__qualname__, inner(own), inner(thing.__bases__)
        case ModuleType():
            return thing.__name__
    if callable(thing) and hasattr(thing, "__dict__"):
        return inner((type(thing), vars(thing)))
    try:
        return joblib.hash(thing)
    except (PicklingError, TypeError, AttributeError):  # Such as an open file, or a lock.
        return type(thing).__qualname__


def _used(function: FunctionType) -> dict[str, Any]:
    """Its closure, and the globals that it names."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    named = {name: function.__globals__.get(name) for name in sorted(_names(function.__code__))}
    for name, value in named.items():
        if callable(value) and getattr(value, "__module__", None) != function.__module__:
            named[name] = getattr(value, "__qualname__", value)
    return named | {name: cell.cell_contents for name, cell in cells}


def _names(code: CodeType) -> set[str]:
    nested = [_names(each) for each in code.co_consts if isinstance(each, CodeType)]
    return set(code.co_names).union(*nested)
