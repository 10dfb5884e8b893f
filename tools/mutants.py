"""The small faults that mutation.py plants, one at a time."""

import ast
import copy
import inspect
import sys
from dataclasses import dataclass


def _both_ways(*pairs):
    return dict(pairs) | {second: first for first, second in pairs}


OPERATORS = _both_ways(
    (ast.Add, ast.Sub), (ast.Mult, ast.Div), (ast.BitAnd, ast.BitOr), (ast.And, ast.Or)
) | {ast.Pow: ast.Mult, ast.FloorDiv: ast.Mult, ast.Mod: ast.FloorDiv}
# A comparison is negated. Moving only its boundary seldom changes a continuous result.
COMPARISONS = _both_ways(
    (ast.Lt, ast.GtE),
    (ast.Gt, ast.LtE),
    (ast.Eq, ast.NotEq),
    (ast.Is, ast.IsNot),
    (ast.In, ast.NotIn),
)
FUNCTIONS = _both_ways(
    ("min", "max"),
    ("minimum", "maximum"),
    ("argmin", "argmax"),
    ("lesser", "greater"),
    ("any", "all"),
)
# Types and the wording of messages are no part of any result.
SKIPPED_FIELDS = ("annotation", "returns", "decorator_list")
SKIPPED_NODES = (ast.Raise, ast.Assert, ast.JoinedStr)


@dataclass(frozen=True, eq=False)
class Mutant:
    """`statement` holds `old`. It is at the top of the module, or of the class `owner`."""

    module: str
    owner: ast.ClassDef | None
    statement: ast.stmt
    old: ast.AST
    new: ast.AST

    def __str__(self):
        place = f"{self.module}:{self.old.lineno}:{self.old.col_offset}"
        return f"{place}: {ast.unparse(self.old)} -> {ast.unparse(self.new)}"

    @property
    def runs_on_import(self):
        is_function = isinstance(self.statement, ast.FunctionDef)
        return not is_function or self.old.lineno < self.statement.body[0].lineno

    def plant(self):
        """Changes the imported module for good, so it is for a forked process."""
        module = sys.modules[self.module]
        if self.owner is None and not isinstance(self.statement, ast.FunctionDef):
            return _run_again(self._compiled(self.statement, module), module)
        # Tables and other modules hold the function or the class itself, so it is changed in place.
        whole, made = self.owner or self.statement, {}
        exec(self._compiled(whole, module), vars(module), made)
        old, new = getattr(module, whole.name), made[whole.name]
        if self.owner is None:
            return _take_over(old, new)
        if isinstance(self.statement, ast.FunctionDef):
            return _take_over(vars(old)[self.statement.name], vars(new)[self.statement.name])
        for name, value in vars(new).items():
            if isinstance(value, bool | int | float) and not name.startswith("__"):
                setattr(old, name, value)
            elif name in ("__init__", "__new__"):  # These hold the defaults of the fields.
                getattr(old, name).__defaults__ = getattr(new, name).__defaults__

    def _compiled(self, statement, module):
        changed = _Swap(self.old, self.new).visit(statement)
        return compile(
            ast.fix_missing_locations(ast.Module([changed], [])), module.__file__, "exec"
        )


def _take_over(old, new):
    for wrapped in ("fget", "func", "__func__"):
        old, new = getattr(old, wrapped, old), getattr(new, wrapped, new)
    for name in ("__code__", "__defaults__", "__kwdefaults__"):
        setattr(inspect.unwrap(old), name, getattr(inspect.unwrap(new), name))


class _Swap(ast.NodeTransformer):
    def __init__(self, old, new):
        self.old, self.new = old, new

    def visit(self, node):
        return self.new if node is self.old else self.generic_visit(node)


def _run_again(code, module):
    """Also hands the new objects to the modules that imported the old ones."""
    before = dict(vars(module))
    exec(code, vars(module))
    for name, old in before.items():
        if vars(module)[name] is not old:
            for other in list(sys.modules.values()):
                if getattr(other, "__dict__", {}).get(name, module) is old:
                    setattr(other, name, vars(module)[name])


def mutants_of(module):
    for statement in ast.parse(inspect.getsource(module)).body:
        owner = statement if isinstance(statement, ast.ClassDef) else None
        for part in owner.body if owner else [statement]:
            yield from (Mutant(module.__name__, owner, part, *change) for change in _changes(part))


def _changes(node):
    if isinstance(node, SKIPPED_NODES):
        return
    yield from ((node, new) for new in _variants(node))
    for field, children in ast.iter_fields(node):
        for child in children if isinstance(children, list) else [children]:
            if isinstance(child, ast.AST) and field not in SKIPPED_FIELDS:
                yield from _changes(child)


def _variants(node):
    def but(**changes):
        changed = copy.copy(node)
        vars(changed).update(changes)
        return changed

    match node:
        case ast.BinOp(op=op) | ast.AugAssign(op=op) | ast.BoolOp(op=op) if type(op) in OPERATORS:
            yield but(op=OPERATORS[type(op)]())
        case ast.Compare(ops=ops):
            for index, op in enumerate(ops):
                yield but(ops=[*ops[:index], COMPARISONS[type(op)](), *ops[index + 1 :]])
        case ast.UnaryOp(operand=operand):
            yield operand
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value) | float(value)) if value + 1 != value:
            yield ast.Constant(value + 1)
        case ast.Name(id=name, ctx=ast.Load()) if name in FUNCTIONS:
            yield but(id=FUNCTIONS[name])
        case ast.Attribute(attr=name) if name in FUNCTIONS:
            yield but(attr=FUNCTIONS[name])
