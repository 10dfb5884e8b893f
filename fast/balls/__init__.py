"""One module for each ball, whose `KERNELS` says how the solver is to treat its sets."""

import pkgutil
from collections.abc import Callable
from importlib import import_module

from drqi.core.balls import Ball
from drqi.core.problem import Sets
from drqi.fast.layout import Kernel

KERNELS: dict[type[Ball], Callable[[Sets], Kernel]] = {}
for _module in pkgutil.iter_modules(__path__):
    KERNELS |= getattr(import_module(f"{__name__}.{_module.name}"), "KERNELS", {})
