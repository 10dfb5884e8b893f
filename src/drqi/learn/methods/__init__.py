"""The table of methods."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial

from drqi.confidence.sets import BUILDERS
from drqi.core import arrays
from drqi.core.balls import Wasserstein
from drqi.core.errors import InputError, choose
from drqi.learn.methods.baselines import Clone, Drvi, DrviLcb, Evi
from drqi.learn.methods.drqi import Drqi, WassersteinDrqi
from drqi.learn.methods.lcb_q import LcbQ
from drqi.learn.methods.likelihood import HeldOut, Learner, UsersLearner
from drqi.learn.methods.lm_drqi import LmDrqi
from drqi.learn.methods.method import Method
from drqi.learn.methods.vi_lcb import ViLcb, ViLcbBernstein

METHODS: dict[str, Callable[..., Method]] = {
    "likelihood": HeldOut,
    **{ball.name: partial(Drqi, ball) for ball in BUILDERS},
    Wasserstein.name: partial(WassersteinDrqi, Wasserstein),
    "evi": Evi,
    "clone": Clone,
    "vi-lcb": ViLcb,
    "vi-lcb-bernstein": ViLcbBernstein,
    "lcb-q": LcbQ,
    "drvi": Drvi,
    "drvi-lcb": DrviLcb,
    "lm-drqi": LmDrqi,
}
OPTIONS = {name: inspect.signature(make).parameters for name, make in METHODS.items()}


def options_among(arguments: Mapping[str, object]) -> dict[str, object]:
    """Those that were given, and belong to some method."""
    options = {
        name: value
        for name, value in arguments.items()
        if value is not None and any(name in own for own in OPTIONS.values())
    }
    for name in options.keys() & {"radius_scale", "penalty_constant", "sigma"}:
        number = arrays.floats(options[name], name)
        if number.ndim or number < 0:
            raise InputError(
                f"{name} must be one number that is not negative, not {options[name]!r}"
            )
    if options.get("radius_scale") == 1:
        del options["radius_scale"]
    return options


def method_of(chosen: str | Learner, options: Mapping[str, object]) -> Method:
    if not callable(chosen):
        choose(chosen, "method", METHODS)
    for name in options:
        if callable(chosen) or name not in OPTIONS[chosen]:
            users = ", ".join(method for method, own in OPTIONS.items() if name in own)
            raise InputError(f"{name} does not apply to method {name_of(chosen)}, only to {users}")
    return UsersLearner(chosen) if callable(chosen) else METHODS[chosen](**options)


def name_of(chosen: str | Learner) -> str:
    if isinstance(chosen, str):
        return chosen
    return f"{getattr(chosen, '__name__', type(chosen).__name__)}()"
