"""The inner problem: the extreme mean of v over one ball."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from random import Random
from typing import Any, ClassVar

import numpy as np

from drqi.core.arrays import Floats
from drqi.core.errors import InputError
from drqi.testing import outcomes
from drqi.testing.diagnosis.inner import RowExplainer
from drqi.testing.exact.case import Case, scale_of
from drqi.testing.exact.enclosure import enclose, estimate, is_outside
from drqi.testing.inputs import designed, draws
from drqi.testing.levels.enclosed import Enclosed
from drqi.testing.levels.level import Call
from drqi.testing.options import WorstCaseOptions
from drqi.testing.outcomes import Fault, Outcome


def _use_of_radius(row: Case, other: Floats, outcome: Outcome) -> dict[str, float]:
    """How much of the radius a wrong distribution spends, if it is optimal for what it spends."""
    spent = row.ball.geometry.distance(row, other.clip(0))
    if spent is None or not 0 <= spent < np.inf or not row.radius[0]:
        return {}
    gap = abs(estimate(row.but(radius=np.array([spent]))) - other @ row.v) / outcome.scale
    return {"radius used": spent / row.radius[0]} if gap <= outcome.error / 10 else {}


class WorstCaseLevel(Enclosed):
    name = "worst_case"
    accepts = WorstCaseOptions
    answers: ClassVar = {
        "value": ("value",),
        "distribution": ("distribution",),
        "both": ("value", "distribution"),
    }
    groups = designed.ROWS
    n_random = 180
    n_per_property = 7

    def designed(self, group: str) -> Iterator[Case]:
        for index, (p, v, radius) in enumerate(self.groups[group]):
            metric = index if self.options.metric else None
            yield self._batch(designed.case_of(self.ball, p, v, radius, metric))

    def drawn(self, source: Random, is_ordinary: bool) -> Case:
        sizes = self.options.min_states, self.options.max_states
        n_states = self.ordinary_size(source, 8) if is_ordinary else draws.size(source, *sizes)
        p, v = draws.row(source, n_states, is_ordinary)
        radii, has_metric = np.array([draws.radius(source, is_ordinary)]), bool(self.options.metric)
        return self._batch(draws.around(source, self.ball, p[None], v, radii, has_metric))

    def _batch(self, row: Case) -> Case:
        """The row among different ones, which code for batches may let leak into each other."""
        if not self.options.batched:
            return row
        turns = (1, 0, 2) if row.n_states < 10 else (1, 0)

        def turned(first: Floats) -> Floats:
            return np.vstack([np.roll(first, turn) for turn in turns])

        factors = (0.5, 1, 1.5) if self.options.batched == "radii" else (1, 1, 1)
        batch = row.but(p=turned(row.p), radius=row.radius * factors[: len(turns)])
        if row.lower is None:
            return batch
        return batch.but(lower=turned(row.box[0]), upper=turned(row.box[1]))

    def _shape(self, case: Case) -> tuple[int, ...]:
        return case.p.shape if self.options.batched else case.v.shape

    def arguments(self, case: Case) -> dict[str, Any]:
        shape = self._shape(case)
        rows = {"p": self.typed(case.p, shape), "v": self.typed(case.v)}
        return rows | self.ball_arguments(case, shape)

    def read(self, data: Mapping[str, Any]) -> Case:
        case = self.read_rows(data, "p", data["v"])
        if case.n_rows > 1 and not self.options.batched:
            raise InputError("p must be one row as long as v, unless the function is batched")
        return case

    def allowance(self, case: Case) -> float:
        rounding = self.options.rounding(case.n_states) * float(np.abs(case.v).max())
        return self.options.tolerance(case.v) + rounding + self.options.atol

    def judge(self, given: Case, call: Call) -> Outcome:
        answer, shape = call(self.arguments(given)), self._shape(given)
        if self.options.returns == "distribution":
            return self._judge_distribution(given, outcomes.numbers(answer, "P", shape))
        value, rows = outcomes.pair(answer, self.keys) if len(self.keys) > 1 else (answer, None)
        got = outcomes.numbers(value, "the value", shape[:-1])
        outcome = self._compare(given, got, "the value")
        if outcome.fault or self.options.returns == "value":
            return outcome
        second = self._judge_distribution(given, outcomes.numbers(rows, "P", shape))
        if second.fault and second.fault.kind in outcomes.WRONG_NUMBER:
            second.fault.cause = "the value is right, but P does not attain it"
        return second if second.fault or not second.is_decided else outcome

    def _compare(self, case: Case, got: Floats, name: str) -> Outcome:
        truth, scale = [enclose(row) for row in case.rows()], scale_of(case.v)
        allowance = self.allowance(case)
        return outcomes.compare(got.reshape(-1), truth, allowance, scale, name, case.maximise)

    def _judge_distribution(self, case: Case, answer: Floats) -> Outcome:
        rows = answer.reshape(case.p.shape)
        slack = self.options.share + self.options.rounding(case.n_states)
        sums = rows.sum(axis=1)
        if rows.min() < -slack or np.abs(sums - 1).max() > slack * case.n_states:
            worst = sums[np.abs(sums - 1).argmax()]
            detail = (
                f"P is no distribution: its sum is {worst:.9g}, its least entry {rows.min():.3g}"
            )
            raise Fault("infeasible", detail, origin="sum")
        means = case.v.min() + rows @ (case.v - case.v.min()) / sums
        outcome = self._compare(case, means, "the mean of v under P")
        if outcome.fault and case.n_rows == 1:
            return replace(outcome, measures=_use_of_radius(case, rows[0] / sums, outcome))
        for row, other in zip(case.rows(), rows, strict=True):
            if not outcome.fault and is_outside(row, other, slack):
                raise Fault("infeasible", f"P = {other.tolist()} lies outside the ball")
        return outcome

    @cached_property
    def explainer(self) -> RowExplainer:
        return RowExplainer(self.options.radius_unit)
