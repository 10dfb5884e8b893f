"""A script that repeats a failure in a new process."""

import ast
import inspect
import sys
import sysconfig
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from drqi.testing.runners.programs import Command


def script(
    function: Any, check: str, ball: Any, options: Mapping[str, Any], given: Mapping[str, Any]
) -> str:
    """Calls `check` on one input, so it fails until the function is mended."""
    writer = _Writer()

    def written(value: Any, fallback: str) -> str:
        own = getattr(value, "__name__", "")
        is_free = own.isidentifier() and own not in (check, "case", *writer.bound)
        writer.define(own if is_free else fallback, value)
        return own if is_free else fallback

    def argument(value: Any, name: str) -> str:
        plain = value.item() if isinstance(value, np.generic) else value
        return literal(plain) or written(plain, f"the_{name}")

    arguments = [written(function, "function"), *([] if ball is None else [argument(ball, "ball")])]
    arguments += [f"{name}={argument(value, name)}" for name, value in options.items()]
    folders = [f"sys.path.insert(0, {folder!r})" for folder in writer.folders]
    lines = ["import sys", *folders] if folders else []
    lines += [f"from drqi.testing import {check}", *writer.lines, f"case = {dict(given)!r}"]
    return "\n".join([*lines, f"{check}({', '.join([*arguments, 'inputs=[case]'])})"])


def literal(value: Any) -> str | None:
    """Source text for plain data, or None."""
    text = repr(value).replace("inf", "1e999") if _is_numeric(value) else repr(value)
    try:
        ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return None
    return text


def _is_numeric(value: Any) -> bool:
    parts = value if isinstance(value, tuple | list) else [value]
    return all(isinstance(part, int | float) for part in parts)


class _Writer:
    """Statements that bind names: by import where possible, otherwise from the source."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.folders: dict[str, None] = {}
        self.bound: set[str] = set()

    def define(self, name: str, value: Any) -> None:
        if name not in self.bound:
            self.bound.add(name)
            statement = self._imported(name, value) or self._rebuilt(name, value)
            self.lines.append(statement or f"{name} = ...  # Put your {type(value).__name__} here.")

    def _imported(self, name: str, value: Any) -> str | None:
        if isinstance(value, ModuleType):
            self._locate(value)
            return f"import {_bound_as(value.__name__, name)}"
        module = sys.modules.get(getattr(value, "__module__", None) or "__main__")
        own = getattr(value, "__name__", "")
        if module is None or getattr(module, own, None) is not value or not self._locate(module):
            return None
        return f"from {module.__name__} import {_bound_as(own, name)}"

    def _locate(self, module: ModuleType) -> bool:
        """Can a new process import the module? Notes the folder that it needs for that."""
        parts, file = module.__name__.split("."), getattr(module, "__file__", None)
        if module.__name__ == "__main__" or not all(part.isidentifier() for part in parts):
            return False
        installed = [sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")]
        if file is None or parts[0] == "drqi" or any(map(Path(file).is_relative_to, installed)):
            return True
        path = Path(file).resolve()
        depth = len(parts) if path.stem == "__init__" else len(parts) - 1
        self.folders[str(path.parents[depth])] = None
        return True

    def _rebuilt(self, name: str, value: Any) -> str | None:
        if isinstance(value, Command):
            return f"from drqi.testing import Command\n{name} = {value!r}"
        if isinstance(value, np.ndarray | np.generic) and (data := literal(value.tolist())):
            return f"import numpy\n{name} = numpy.array({data}, {value.dtype.name!r})[()]"
        if isinstance(value, partial):
            parts = [f"{name}_{index}" for index in range(1 + len(value.args))]
            for part, content in zip(parts, (value.func, *value.args), strict=True):
                self.define(part, content)
            for key, content in value.keywords.items():
                self.define(f"{name}_{key}", content)
                parts.append(f"{key}={name}_{key}")
            return f"from functools import partial\n{name} = partial({', '.join(parts)})"
        if inspect.ismethod(value):
            self.define(f"{name}_owner", value.__self__)
            return f"{name} = {name}_owner.{value.__name__}"
        if isinstance(value, FunctionType):
            return self._from_source(name, value)
        text = literal(value)
        return text and f"{name} = {text}"

    def _from_source(self, name: str, function: FunctionType) -> str | None:
        node = _definition(function.__code__)
        if node is None:
            return None
        scope = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        stand_ins: list[Any] = [ast.Name(f"{name}_default_{i}") for i in range(len(defaults))]
        for stand_in, default in zip(stand_ins, defaults, strict=True):
            self.define(stand_in.id, default)
        supply = iter(stand_ins)
        node.args.defaults = [next(supply) for _ in node.args.defaults]
        node.args.kw_defaults = [old and next(supply) for old in node.args.kw_defaults]
        own = function.__code__.co_varnames + function.__code__.co_cellvars
        if isinstance(node, ast.FunctionDef):
            node.name, node.decorator_list = name, []
        for used in ast.walk(node):
            if isinstance(used, ast.Name) and used.id in scope and used.id not in own:
                self.define(used.id, scope[used.id])
        source = ast.unparse(node)
        return f"{name} = {source}" if isinstance(node, ast.Lambda) else source


def _bound_as(own: str, name: str) -> str:
    return own if own == name else f"{own} as {name}"


def _definition(code: CodeType) -> ast.Lambda | ast.FunctionDef | None:
    """The innermost definition that holds all of the code's instructions."""
    try:
        tree = ast.parse("".join(inspect.findsource(code)[0]))
    except (OSError, SyntaxError):
        return None
    spans = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column is not None and end_column
    ]
    holders = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Lambda | ast.FunctionDef)
        and getattr(node, "name", "<lambda>") == code.co_name
        and all(
            (node.lineno, node.col_offset) <= start
            and end <= (node.end_lineno or 0, node.end_col_offset or 0)
            for start, end in spans
        )
    ]
    return holders[-1] if holders and spans else None
