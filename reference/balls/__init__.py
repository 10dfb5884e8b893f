"""One module for each ball, whose `SOLVERS` has its primal programme and its mpmath solver."""

import pkgutil
from importlib import import_module

from drqi.core.balls import Ball
from drqi.reference.balls.programme import Solvers

SOLVERS: dict[type[Ball], Solvers] = {}
for _module in pkgutil.iter_modules(__path__):
    SOLVERS |= getattr(import_module(f"{__name__}.{_module.name}"), "SOLVERS", {})
