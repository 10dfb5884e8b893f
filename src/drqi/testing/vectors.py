"""Test vectors for the inner problem, for suites that cannot call Python."""

import json
from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction
from importlib.resources import files
from itertools import product
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from drqi.io import outputs
from drqi.testing.diagnosis import rows
from drqi.testing.diagnosis.explainer import Change
from drqi.testing.exact.balls import EXACT_BALLS
from drqi.testing.exact.case import Case, scale_of
from drqi.testing.exact.enclosure import enclose
from drqi.testing.inputs import designed
from drqi.testing.outcomes import FORMAT_VERSION

SCHEMA = "vectors.schema.json"

_DIGITS = 15
_MOST_NAMED = 3
_LONGEST_WITH_MATRIX = 17
_PARTICULAR = {"kept-on-support", "leaves-support", "reversed", "no-metric", "no-lower", "no-upper"}
_PARTICULAR |= {"no-weights", "complement"}
_CLEARLY_WRONG = 1e-5  # Ten times the default tolerance.
# The mistake that each designed group is there for. A case may expose particular ones besides.
_HAZARDS = {
    "constant": "fails or never returns on constant values, or on one state",
    "ties": "mishandles tied values",
    "zeros": "lets a state of probability 0 change the answer",
    "tiny_probabilities": "drops tiny probabilities, or lets them underflow",
    "small_radii": "rounds a small radius to 0, or divides by a radius of 0",
    "large_radii": "fails once the ball reaches the extreme value",
    "negative_values": "assumes that values are not negative",
    "magnitudes": "does not shift and scale the values, and so overflows or loses digits",
    "long_rows": "is right only for short rows",
    "ordinary": "stops at a loose inner tolerance",
}


def cases() -> Iterator[tuple[str, str, Case]]:
    """Each vector's id, its group, and its input."""
    balls = EXACT_BALLS.values()
    with_metric = [ball for ball in balls if "metric" in ball.options]
    for ball, has_metric in [*product(balls, [False]), *product(with_metric, [True])]:
        family = f"{ball.name}-metric" if has_metric else ball.name
        is_like_tv = ball in with_metric and not has_metric
        stride = 4 if is_like_tv else 1 if ball.is_common else 3
        for group, inputs in designed.ROWS.items():
            for index, (p, v, radius) in list(enumerate(inputs))[::stride]:
                if len(p) <= (_LONGEST_WITH_MATRIX if has_metric else 300):
                    case = designed.case_of(ball, p, v, radius, index if has_metric else None)
                    yield f"{family}/{group}/{index}", group, case
        source = Random(2)
        for index in range(32):
            row, values = designed.random_row(source, 2 + index % 5, zeros=0.25)
            radius = (1 + int(60 * source.random())) / 100
            case = designed.case_of(ball, row, values, radius, index if has_metric else None)
            variant = case.but(nominal=index % 2 == 1, maximise=index % 4 > 1)
            yield f"{family}/variants/{index}", "ordinary", variant


def mistakes(case: Case) -> list[Change]:
    """The changes that a diagnosis would try, the most particular first."""
    changes = rows.row_changes(case)
    particular = [change for change in changes if change.name in _PARTICULAR]
    if case.lower is not None:
        return [*particular, *changes]
    texts = {"halved": (0.5, "the radius is halved"), "doubled": (2, "the radius is doubled")}
    scaled = [
        rows.radius_change(case, "radius", 1, factor)._replace(name=name, text=text)
        for name, (factor, text) in texts.items()
    ]
    return [*particular, *scaled, *changes]


def vector(name: str, group: str, case: Case) -> dict[str, Any]:
    low, high = enclose(case)
    margin = _CLEARLY_WRONG * scale_of(case.v)
    misread = {m.name: rows.Reading(case).under((m,)) for m in mistakes(case)}
    exposed = [key for key, m in misread.items() if abs(m.inner(m.case) - float(low)) > margin]
    entry: dict[str, Any] = {"id": name, "ball": case.ball.name}
    entry |= {"support": "nominal"} if case.nominal else {}
    entry |= {"sense": "max"} if case.maximise else {}
    entry |= {"p": _short(case.p[0]), "v": _short(case.v)}
    if case.lower is None:
        entry["radius"] = _short(case.radius[0])
    else:
        entry |= {"lower": _short(case.box[0][0]), "upper": _short(case.box[1][0])}
    entry |= {} if case.metric is None else {"metric": _short(case.metric)}
    entry |= {} if case.weights is None else {"weights": _short(case.weights)}
    enclosure = np.array([_rounded(low, ROUND_FLOOR), _rounded(high, ROUND_CEILING)])
    return entry | {"enclosure": _short(enclosure), "catches": [group, *exposed[:_MOST_NAMED]]}


def write_vectors(folder: Path) -> int:
    """Write vectors.json, one case to a line, and its schema. Returns the number of cases."""
    what = "an output of `drqi check --write-vectors`"
    outputs.check_replaceable(folder / "vectors.json", what, outputs.is_document("vectors"))
    outputs.check_replaceable(folder / SCHEMA, what, _is_schema)
    texts = _HAZARDS | {m.name: m.text for _, _, case in cases() for m in mistakes(case)}
    header = {"format_version": FORMAT_VERSION, "kind": "vectors", "mistakes": texts}
    schema = files("drqi.testing").joinpath(SCHEMA).read_bytes()
    with (
        outputs.atomic_path(folder / "vectors.json") as draft,
        outputs.atomic_path(folder / SCHEMA) as copy,
    ):
        lines = [json.dumps(vector(*case), separators=(",", ":")) for case in cases()]
        opening = json.dumps(header, indent=1).removesuffix("\n}") + ',\n "cases": [\n'
        draft.write_text(opening + ",\n".join(lines) + "\n]}\n", encoding="utf-8")
        copy.write_bytes(schema)
    return len(lines)


def _is_schema(path: Path) -> bool:
    return outputs.json_object(path).get("title") == "drqi test vectors"


def _rounded(bound: Fraction, rounding: str) -> float:
    """A short decimal that is still a bound after it has been read as a float."""
    context = Context(_DIGITS, rounding)
    short = context.divide(bound.numerator, bound.denominator)
    if rounding == ROUND_FLOOR:
        return float(short if float(short) <= bound else context.next_minus(short))
    return float(short if float(short) >= bound else context.next_plus(short))


def _short(numbers: Any) -> Any:
    if np.ndim(numbers):
        return [_short(part) for part in numbers]
    return int(numbers) if numbers % 1 == 0 else float(numbers)
