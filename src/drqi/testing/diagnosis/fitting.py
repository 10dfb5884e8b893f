"""Finding the one or two changes to the problem under which wrong answers become right."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, compress
from typing import Generic, NamedTuple

import numpy as np
from scipy.optimize import brentq

from drqi.core.arrays import Bools, Floats
from drqi.testing.diagnosis.explainer import Changes, Dial, Explainer
from drqi.testing.diagnosis.regions import Region, Traits
from drqi.testing.outcomes import Input, Probe

# Code may be loose as well as wrong, so a change may fit to within these multiples of
# max(1, range). It then gets credit only for errors that are much larger.
_SLACKS = (0.0, 1e-4, 1e-3, 3e-3, 1e-2, 2e-2)
_MUCH_LARGER = 4
_N_WITNESSES = 6  # The failures on which every change is tried.
_N_VERIFIED = 5  # The changes that are then held to every answer.
_LARGEST_FOR_PAIRS = 24  # There are over a thousand pairs of changes to try.
_WEIGHT_OF_ORDINARY = 3
# A fit must explain so many wrong answers and this share of them, or `_PLENTY` times as many.
_LEAST_EXPLAINED, _LEAST_SHARE, _PLENTY = 3, 0.4, 4
_MOST, _NEARLY_ALL = 0.7, 0.92
_COST_OF_SLACK, _COST_OF_NO_PHRASE = 0.95, 0.5
UNNAMED = "some inputs"
_ROUND = (*(1 / n for n in range(1, 11)), *range(2, 11), math.log(2), 1 / math.log(2))
_ROUND += (math.sqrt(0.5), math.sqrt(2), -1)


class Fit(NamedTuple):
    """The changes reproduce every answer in the region, to within `slack` or the allowance.

    is_partial: apart from those that another fault accounts for.
    """

    score: float
    changes: Changes
    region: Region
    slack: float
    is_partial: bool

    def text(self) -> str:
        where = "apart from the other faults, " if self.is_partial else ""
        where += f"on {self.region.text}, " if self.region.text else ""
        closely = f" (to within {self.slack:g} * max(1, range))" if self.slack else ""
        return where + "; and ".join(change.text for change in self.changes) + closely


class Fitter(Generic[Input]):
    def __init__(
        self, explainer: Explainer[Input], probes: Sequence[Probe[Input]], traits: Traits
    ) -> None:
        self._explainer, self._probes, self._traits = explainer, probes, traits
        self._errors = np.array([probe.outcome.error for probe in probes])
        self._allowances = np.array([probe.outcome.allowance for probe in probes])
        self._units = np.array([max(1, 1 / probe.outcome.scale) for probe in probes])
        self._residuals: dict[tuple[str, ...], Floats] = {}
        self._named: set[tuple[str, ...]] = set()  # One change is one fault.
        self._weights = np.array(
            [
                probe.is_planned * (_WEIGHT_OF_ORDINARY if probe.is_serious else 1)
                for probe in probes
            ]
        )

    def best(self, wrong: Bools, aside: Bools, may_combine: bool) -> list[Fit]:
        """What explains most of these wrong answers, then any other stage that does as well.

        The answers that are set `aside` neither support a fit nor contradict it.
        """
        witnesses = self._witnesses(wrong)
        fits = self._verified(self._singles(witnesses), witnesses, wrong, aside)
        is_cheap = self._explainer.size(witnesses[0].given) <= _LARGEST_FOR_PAIRS
        if may_combine and is_cheap and (not fits or fits[0].score < _NEARLY_ALL):
            pairs = self._verified(self._pairs(witnesses), witnesses[:4], wrong, aside)
            fits += [fit._replace(score=_NEARLY_ALL * fit.score) for fit in pairs]
        fits.sort(key=lambda fit: -fit.score)
        by_stage: dict[str | None, Fit] = {}
        for fit in fits:
            if fit.score == fits[0].score:
                by_stage.setdefault(self._explainer.stage(fit.changes), fit)
        self._named |= {_key(fit.changes) for fit in by_stage.values()}
        return list(by_stage.values())

    def _witnesses(self, wrong: Bools) -> list[Probe[Input]]:
        """A few varied failures, with large errors and cheap to predict."""
        failures = list(compress(self._probes, wrong & (self._weights > 0)))
        failures = [probe for probe in failures if probe.is_serious] or failures
        failures.sort(key=lambda probe: -probe.outcome.error)
        larger = failures[: max(_N_WITNESSES, len(failures) // 2)]
        larger.sort(key=lambda probe: self._explainer.size(probe.given))
        cheaper = larger[: max(_N_WITNESSES, 3 * len(larger) // 4)]
        return cheaper[:: max(1, len(cheaper) // _N_WITNESSES)][:_N_WITNESSES]

    def _singles(self, witnesses: Sequence[Probe[Input]]) -> Iterator[Changes]:
        yield from ((change,) for change in self._explainer.changes(witnesses[0].given))
        for dial in self._explainer.dials(witnesses[0].given):
            for witness in witnesses[::2]:
                yield from self._turned(dial, (), witness)

    def _pairs(self, witnesses: Sequence[Probe[Input]]) -> Iterator[Changes]:
        changes = self._explainer.changes(witnesses[0].given)
        yield from (two for two in combinations(changes, 2) if two[0].slot != two[1].slot)
        for dial in self._explainer.dials(witnesses[0].given):
            for change in changes:
                if dial.combines and change.slot != dial.at(dial.high).slot:
                    for witness in witnesses[1:3]:
                        yield from self._turned(dial, (change,), witness)

    def _turned(self, dial: Dial, others: Changes, witness: Probe[Input]) -> Iterator[Changes]:
        """The setting that is right on average for the witness, after a round one near it."""
        to_setting = math.exp if dial.low > 0 else float
        low, high = np.log((dial.low, dial.high)) if dial.low > 0 else (dial.low, dial.high)

        def excess(position: float) -> float:
            return float(self._gaps((*others, dial.at(to_setting(position))), witness).sum())

        try:
            setting = to_setting(brentq(excess, low, high, xtol=1e-9, maxiter=40, disp=False))
        except ValueError:  # No setting in the range gives the answer.
            return
        rounded = min((*_ROUND, float(f"{setting:.2g}")), key=lambda near: abs(near - setting))
        plain = min(_ROUND, key=lambda near: abs(near - setting))
        for near in (plain, rounded, setting):
            if abs(near - setting) <= 0.02 * abs(setting):
                yield *others, dial.at(near)._replace(is_odd=near != plain)

    def _gaps(self, changes: Changes, probe: Probe[Input]) -> Floats:
        got = probe.outcome.got
        assert got is not None
        with np.errstate(all="ignore"):
            return (self._explainer.predict(changes, probe.given, got) - got) / probe.outcome.scale

    def _residual(self, changes: Changes, probe: Probe[Input]) -> float:
        if probe.outcome.got is None:
            return 0.0
        residual = float(np.abs(self._gaps(changes, probe)).max())
        return math.inf if math.isnan(residual) else residual

    def _verified(
        self,
        candidates: Iterator[Changes],
        witnesses: Sequence[Probe[Input]],
        wrong: Bools,
        aside: Bools,
    ) -> list[Fit]:
        """The candidates that do best on the witnesses, held to every answer."""
        merits: dict[tuple[str, ...], tuple[float, Changes]] = {}
        for changes in candidates:
            key = _key(changes)
            if key not in merits and key not in self._named:
                merits[key] = self._merit(changes, witnesses), changes
        ranked = sorted(merits.values(), key=lambda entry: -entry[0])[:_N_VERIFIED]
        fits: list[Fit] = []
        for merit, changes in ranked:
            stage = self._explainer.stage(changes)
            is_settled = any(
                fit.score == 1 and self._explainer.stage(fit.changes) == stage for fit in fits
            )
            if merit >= max(2, 0.6 * ranked[0][0]) and not is_settled:
                fits += filter(None, [self._fit(changes, wrong, aside)])
        return sorted(fits, key=lambda fit: -fit.score)

    def _merit(self, changes: Changes, witnesses: Sequence[Probe[Input]]) -> float:
        """One for each witness that is roughly reproduced, and a little more if exactly."""
        merit = 0.0
        for index, probe in enumerate(witnesses):
            if index > len(witnesses) / 2 and not merit:
                break
            residual, outcome = self._residual(changes, probe), probe.outcome
            if residual <= outcome.allowance:
                merit += 1.1
            elif residual <= outcome.error / _MUCH_LARGER:
                merit += 1
        return merit

    def _fit(self, changes: Changes, wrong: Bools, aside: Bools) -> Fit | None:
        """The best slack and region for these changes."""
        key, is_odd = _key(changes), any(change.is_odd for change in changes)
        if key not in self._residuals:
            self._residuals[key] = np.array([self._residual(changes, p) for p in self._probes])
        residuals, allowances = self._residuals[key], self._allowances
        whole = max(self._worth(wrong, allowances).sum(), 1)
        fits = []
        for slack in _SLACKS:
            margins = np.maximum(allowances, slack * self._units)
            worth, barred = self._worth(wrong, margins), residuals > margins
            score, region = self._traits.widest(worth, barred & ~aside)
            # Each further change, condition or free number makes a chance fit likelier.
            needed = _LEAST_EXPLAINED * max(len(changes) + region.n_conditions - 1, 1)
            n_explained = np.count_nonzero(worth[region.holds])
            if is_odd and region.n_conditions:
                is_enough = not slack and n_explained >= needed and score >= _MOST * whole
            else:
                is_much = n_explained >= needed and score >= _LEAST_SHARE * worth.sum()
                is_enough = is_much or n_explained >= _PLENTY * needed
            if score and is_enough:
                share = score / whole * (_COST_OF_SLACK if slack else 1)
                fits.append(Fit(share, changes, region, slack, bool(barred[region.holds].any())))
        # Many exact matches are no chance, even where no phrase describes their inputs.
        is_exact = (residuals <= allowances) & wrong
        worth = self._worth(is_exact, allowances)
        is_many = np.count_nonzero(worth) >= _PLENTY * _LEAST_EXPLAINED
        if len(changes) == 1 and not is_odd and is_many and worth.sum() >= (1 - _MOST) * whole:
            share = _COST_OF_NO_PHRASE * worth.sum() / whole
            fits.append(Fit(share, changes, Region(UNNAMED, is_exact, 0), 0.0, False))
        return max(fits, key=lambda fit: fit.score, default=None)

    def _worth(self, wrong: Bools, margins: Floats) -> Floats:
        """What reproducing each wrong answer to within its margin would show."""
        return np.asarray(self._weights * (wrong & (self._errors > _MUCH_LARGER * margins)))


def _key(changes: Changes) -> tuple[str, ...]:
    return tuple(change.text for change in changes)
