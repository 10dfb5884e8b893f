"""The inner problem: the extreme mean of v over one ball."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np

from drqi.core.arrays import Floats
from drqi.core.errors import InputError
from drqi.testing import designed, findings
from drqi.testing.diagnosis import Explains
from drqi.testing.exact.case import Case, scale_of
from drqi.testing.exact.enclosure import enclose, is_outside
from drqi.testing.findings import Fault, Outcome
from drqi.testing.levels.enclosed import DOMAIN, Enclosed, random_cases
from drqi.testing.levels.level import Call
from drqi.testing.mistakes import Mistake, mistakes_of


class WorstCaseLevel(Enclosed):
    name = "worst_case"
    accepts = ("returns", "batched", *DOMAIN)
    answers: ClassVar = {
        "value": ("value",),
        "distribution": ("distribution",),
        "both": ("value", "distribution"),
    }
    groups = designed.ROWS
    n_random = 150
    n_per_law = 10

    def designed(self, group: str) -> Iterator[Case]:
        for index, (p, v, radius) in enumerate(self.groups[group]):
            metric = index if self.options.metric else None
            yield self._batch(designed.case_of(self.ball, p, v, radius, metric))

    def random(self, count: int, seed: int) -> Iterator[Case]:
        sizes = self.options.min_states, self.options.max_states
        has_metric = bool(self.options.metric)
        return map(self._batch, random_cases(self.ball, has_metric, False, sizes, count, seed))

    def _batch(self, row: Case) -> Case:
        """The row among different ones, which code for batches may let leak into each other."""
        if not self.options.batched:
            return row
        turns = (1, 0, 2) if row.n_states < 10 else (1, 0)

        def turned(first: Floats) -> Floats:
            return np.vstack([np.roll(first, turn) for turn in turns])

        factors = (0.25, 1, 3) if self.options.batched == "radii" else (1, 1, 1)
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
        return self.options.allowance(case.v, case.n_states)

    def judge(self, given: Case, call: Call) -> Outcome:
        answer, shape = call(self.arguments(given)), self._shape(given)
        if self.options.returns == "distribution":
            return self._judge_distribution(given, findings.numbers(answer, "P", shape))
        value, rows = findings.pair(answer, self.keys) if len(self.keys) > 1 else (answer, None)
        got = findings.numbers(value, "the value", shape[:-1])
        outcome = self._compare(given, got, "the value")
        if outcome.fault or self.options.returns == "value":
            return outcome
        second = self._judge_distribution(given, findings.numbers(rows, "P", shape))
        if second.fault and second.fault.kind in findings.WRONG_NUMBER:
            second.fault.cause = "the value is right, but P does not attain it"
        return second if second.fault or not second.is_decided else outcome

    def _compare(self, case: Case, got: Floats, name: str) -> Outcome:
        truth, scale = [enclose(row) for row in case.rows()], scale_of(case.v)
        allowance = self.allowance(case)
        return findings.compare(got.reshape(-1), truth, allowance, scale, name, case.maximise)

    def _judge_distribution(self, case: Case, answer: Floats) -> Outcome:
        rows = answer.reshape(case.p.shape)
        slack = self.options.share + self.options.rounding(case.n_states)
        sums = rows.sum(axis=1)
        if rows.min() < -slack or np.abs(sums - 1).max() > slack * case.n_states:
            worst = sums[np.abs(sums - 1).argmax()]
            detail = (
                f"P is no distribution: its sum is {worst:.9g}, its least entry {rows.min():.3g}"
            )
            raise Fault("infeasible", detail)
        means = case.v.min() + rows @ (case.v - case.v.min()) / sums
        outcome = self._compare(case, means, "the mean of v under P")
        for row, other in zip(case.rows(), rows, strict=True):
            if not outcome.fault and is_outside(row, other, slack):
                raise Fault("infeasible", f"P = {other.tolist()} lies outside the ball")
        return outcome

    def mistakes(self) -> dict[str, Explains]:
        return {m.text: partial(self._explains, m) for m in mistakes_of(self.ball).values()}

    def _explains(self, mistake: Mistake, case: Case, outcome: Outcome) -> bool:
        predicted = np.array([mistake.answer(row) for row in case.rows()])
        return bool(np.abs(predicted - outcome.got).max() <= self.allowance(case))
