"""How a loss grows with each parameter of a model, against the growth of its bound."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from drqi.proofs_checks import bounds, judging
from drqi.proofs_checks.claim import Judgement, ResultTable
from drqi.proofs_checks.formulas import Formula
from drqi.proofs_checks.measuring import hardest, runs, setting_for
from drqi.proofs_checks.setting import Setting
from drqi.proofs_checks.worlds import Size

CONFIDENT = "S (with delta = exp(-S^2/2))"

# It stands for a loss of 0 where a logarithm is taken.
_NO_LOSS = 1e-11
# How each axis is read from a model's measured coefficients.
_READINGS: dict[str, Callable[[Setting, Size], Any]] = {
    "N": lambda _, size: size.samples,
    "S": lambda setting, _: setting.states,
    CONFIDENT: lambda setting, _: setting.states,
    "C*": lambda setting, _: setting.concentrability,
    "H": lambda _, size: size.horizon,
    "d": lambda setting, _: setting.dimension,
    "1/coverage": lambda setting, _: setting.coverage and 1 / setting.coverage,
    "1/sigma": lambda _, size: size.sigma and 1 / size.sigma,
}
_DECISIONS = 96


def axes(quick: bool, base: Size, linear: bool = False) -> dict[str, list[Size]]:
    """`base` grown along each of its parameters, by a factor of 4 (N shrinks by 100)."""
    steps = (1, 4) if quick else (1, 2, 4)
    lines = {
        "N": [replace(base, samples=base.samples // 10 ** (step // 2)) for step in steps[::-1]],
        "d" if linear else "S": [replace(base, states=base.states * step) for step in steps],
        "1/coverage" if linear else "C*": [replace(base, shift=base.shift * s) for s in steps],
        "H": [replace(base, horizon=base.horizon * step) for step in steps],
    }
    if base.sigma is not None:
        lines["1/sigma"] = [replace(base, sigma=base.sigma / step) for step in steps]
    return lines


def compared(
    formula: Formula,
    lines: Mapping[str, Iterable[tuple[Size, Setting, float]]],
    lower: bool = False,
) -> Judgement:
    """Judge a rate by the factor that it needs to stay above each loss, or below it if `lower`."""
    needed, rows = {}, []
    for axis, line in lines.items():
        points = [
            (_READINGS[axis](setting, size), loss, bounds.evaluate(formula, setting, size.samples))
            for size, setting, loss in line
        ]
        needed[axis] = {x: rate / loss if lower else loss / rate for x, loss, rate in points}
        at, losses, rates = zip(*points, strict=True)
        rows.append((axis, at, losses, judging.exponent(at, losses), judging.exponent(at, rates)))
    found = judging.open_constant(needed)
    if lower and found.verdict == "order-only":
        share = 1 / max(max(line.values()) for line in needed.values())
        found = replace(found, summary=f"here any method loses {share:.2g} times the rate")
    header = ("parameter", "its values", "loss", "fitted exponent", "the bound's exponent")
    return replace(found, tables=[ResultTable("On the hard family", header, rows), *found.tables])


def on_hard_models(
    quick: bool, formula: Formula, method: str, lines: Mapping[str, Iterable[Size]]
) -> Judgement:
    def point(size: Size) -> tuple[Size, Setting, float]:
        world = hardest(method, size)
        # Each state decides for itself, so the loss of a small model varies more between logs.
        repeats = max(2, _DECISIONS // size.states) * (1 if quick else 5)
        losses = runs(method, world, size.samples, range(repeats), size.delta).losses
        return size, setting_for(world, size.delta), max(float(losses.max()), _NO_LOSS)

    return compared(formula, {axis: [point(size) for size in line] for axis, line in lines.items()})
