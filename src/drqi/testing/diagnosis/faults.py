"""Sorting the failures of a check into distinct faults, each with its cause."""

from collections.abc import Callable, Iterator, Sequence
from decimal import ROUND_UP, Context
from itertools import compress
from typing import Generic, NamedTuple

import numpy as np

from drqi.core.arrays import Bools
from drqi.testing.diagnosis.explainer import Explainer
from drqi.testing.diagnosis.fitting import UNNAMED, Fitter
from drqi.testing.diagnosis.regions import Region, Traits
from drqi.testing.outcomes import Input, Outcome, Probe

_MOST_STEPS = 3
# A fit that explains less gives way to a trait that all failures share, and names no stage.
_CONVINCING = 0.7
_SMALL = 0.02  # An error up to this share of the range may come from a loose tolerance.
_MOSTLY_NOISE = 0.1
_PLAIN_NUMBERS = ("number", "", None)


class Diagnosis(NamedTuple):
    """`members` marks the probes that show this fault."""

    members: Bools
    cause: str | None
    pattern: str | None
    stage: str | None = None


def diagnose(
    probes: Sequence[Probe[Input]],
    explainer: Explainer[Input] | None,
    ask: Callable[[Input], Outcome],
) -> list[Diagnosis]:
    """`ask` runs the code on one more input."""
    signatures = [probe.signature for probe in probes]
    groups = {
        signature: np.array([other == signature for other in signatures])
        for signature in dict.fromkeys(signatures)
        if signature is not None
    }
    if explainer is None:
        return [Diagnosis(members, cause, None) for (_, _, cause), members in groups.items()]
    evidence = _Evidence(probes, explainer, ask)
    found: list[Diagnosis] = []
    for signature, members in groups.items():
        if signature == _PLAIN_NUMBERS:
            found += evidence.wrong_numbers(members)
        else:
            found.append(evidence.other_fault(members, signature[2]))
    return found


class _Evidence(Generic[Input]):
    def __init__(
        self,
        probes: Sequence[Probe[Input]],
        explainer: Explainer[Input],
        ask: Callable[[Input], Outcome],
    ) -> None:
        self._probes, self._explainer, self._ask = probes, explainer, ask
        self._planned = np.array([probe.is_planned for probe in probes])
        self._ordinary = np.array([probe.is_ordinary for probe in probes])
        self._serious = np.array([probe.is_serious for probe in probes])
        self._answered = np.array([probe.outcome.got is not None for probe in probes])
        faults = [probe.outcome.fault for probe in probes]
        self._kinds = np.array([fault.kind if fault else "" for fault in faults])
        self._errors = np.array([probe.outcome.error for probe in probes])
        # General solvers stop at absolute tolerances, so a small range must not inflate an error.
        self._sizes = self._errors * [min(probe.outcome.scale, 1) for probe in probes]
        self._traits = Traits([explainer.traits(probe.given) for probe in probes], self._ordinary)
        self._fitter = Fitter(explainer, probes, self._traits)
        # The regions of the faults that are set aside, so that the others can be seen.
        self._aside = np.zeros(len(probes), dtype=np.bool_)

    def other_fault(self, members: Bools, cause: str | None) -> Diagnosis:
        region = self._traits.narrowest(members.astype(np.float64), self._planned)
        if region is None or cause is not None:
            region = region or self._traits.likeliest(members, self._planned)
            return Diagnosis(members, cause, self._pattern(members, region))
        pattern = self._pattern(members, region._replace(text="such inputs"))
        return Diagnosis(members, f"it happens only on {region.text}", pattern)

    def wrong_numbers(self, wrong: Bools) -> list[Diagnosis]:
        """Take away one fault after another, first as the ordinary inputs show them."""
        if (cause := self._variation(wrong, _MOSTLY_NOISE)) is not None:
            return [Diagnosis(wrong, cause, self._pattern(wrong, None))]
        found: list[Diagnosis] = []
        for is_among_ordinary in (True, False):
            for _ in range(_MOST_STEPS):
                failed = wrong & self._serious if is_among_ordinary else wrong
                if not (failed & self._planned).any():
                    break
                # Behind a fault on ordinary inputs, a fit at extremes would be mostly noise.
                may_fit = is_among_ordinary or not self._serious.any()
                step = self._fitted(wrong, is_among_ordinary) if may_fit else None
                step = step or self._located(wrong)
                step = step or self._by_traits(wrong, is_among_ordinary, is_first=not found)
                if step is None:
                    break
                found.append(step)
                wrong = wrong & ~step.members
        if not found or (wrong & self._planned).any():
            found += self._rest(wrong)
        return found

    def _fitted(self, wrong: Bools, is_among_ordinary: bool) -> Diagnosis | None:
        fits = self._fitter.best(wrong, self._aside, is_among_ordinary)
        if not fits or (
            is_among_ordinary and not (wrong & self._serious & fits[0].region.holds).any()
        ):
            return None
        failed = wrong & self._serious if is_among_ordinary else wrong
        counted = self._planned & self._answered & (self._ordinary | (not is_among_ordinary))
        shared = self._traits.narrowest(self._errors * failed, counted, all_of_them=True)
        stage = self._explainer.stage(fits[0].changes)
        if fits[0].score < _CONVINCING and (
            stage or (shared and shared.holds[counted].mean() < 0.5)
        ):
            return None
        members, region = wrong & fits[0].region.holds, fits[0].region
        cause = "; or, which gives the same answers, ".join(fit.text() for fit in fits)
        if region.text == UNNAMED:
            likeliest = self._traits.likeliest(members, self._planned & self._answered)
            pattern = self._pattern(members, likeliest)
        else:
            pattern = self._pattern(
                members, region._replace(text="such inputs") if region.text else None
            )
        self._aside = self._aside | region.holds
        return Diagnosis(members, cause, pattern, stage)

    def _located(self, wrong: Bools) -> Diagnosis | None:
        located = self._explainer.locate(list(compress(self._probes, wrong)), self._ask)
        if located is None:
            return None
        region = self._traits.narrowest(self._errors * wrong, self._planned & self._answered, True)
        return Diagnosis(wrong, located[1], self._pattern(wrong, region), located[0])

    def _by_traits(self, wrong: Bools, is_among_ordinary: bool, is_first: bool) -> Diagnosis | None:
        """What the failures share, or else what the largest share."""
        counted, among = self._planned & self._answered, ""
        # A floor is worth naming only above errors that matter, or to say where fragility lies.
        may_have_floor = is_first and not self._serious.any()
        region = self._traits.narrowest(self._sizes * wrong, counted, not may_have_floor)
        if region is None and is_among_ordinary:
            serious, among = wrong & self._serious, "among ordinary inputs, "
            is_small = self._smallness(serious) is not None
            region = self._traits.narrowest(
                self._sizes * serious, counted & self._ordinary, is_small
            )
        if region is None:
            return None
        # A common trait says little beside small errors, or about what another fault left over.
        if region.holds[counted].mean() > 0.5 and (not is_first or self._smallness(wrong)):
            return None
        members, which = wrong & region.holds, "it happens"
        if region.floor:
            others = "" if is_first else "apart from the other faults, "
            which = f"{others}errors above {_rounded_up(region.floor)} * max(1, range) occur"
        size = self._smallness(members & self._serious) if among else None
        causes = [f"{among}{which} only on {region.text}", size, self._remark(members)]
        self._aside = self._aside | region.holds
        pattern = self._pattern(members, region._replace(text="such inputs"))
        return Diagnosis(members, "; ".join(filter(None, causes)), pattern)

    def _rest(self, wrong: Bools) -> Iterator[Diagnosis]:
        # Large errors at extremes must not hide that those on ordinary inputs are small.
        ordinary = wrong & self._ordinary
        is_split = ordinary.any() and self._smallness(ordinary) and not self._smallness(wrong)
        groups = [ordinary, wrong & ~ordinary] if is_split else [wrong]
        # Nor may a larger error on the safe side hide an unsafe one.
        unsafe = groups[-1] & (self._kinds == "unsafe")
        if (
            unsafe.any()
            and not self._smallness(unsafe)
            and not unsafe[(self._errors * groups[-1]).argmax()]
        ):
            groups[-1:] = [groups[-1] & ~unsafe, unsafe]
        for members in groups:
            causes = [self._variation(members), self._smallness(members), self._remark(members)]
            region = self._traits.likeliest(members, self._planned & self._answered)
            cause = "; ".join(filter(None, causes)) or None
            yield Diagnosis(members, cause, self._pattern(members, region))

    def _remark(self, members: Bools) -> str | None:
        return self._explainer.remark(list(compress(self._probes, members)), self._ask)

    def _variation(self, members: Bools, share: float = 0) -> str | None:
        """Whether the worst answer moves by more than that share of its error when asked again."""
        worst = self._probes[int((self._errors * members).argmax())]
        first = worst.outcome
        for again in (self._ask(worst.given).got for _ in range(2)):
            if first.got is not None and again is not None and again.shape == first.got.shape:
                change = np.abs(again - first.got).max() / first.scale
                if change > max(first.allowance, share * first.error):
                    return "the same input gets different answers: it is random, or keeps a state"
        return None

    def _smallness(self, members: Bools) -> str | None:
        """What small errors look like, if all of these are small."""
        outcomes = [probe.outcome for probe in compress(self._probes, members)]
        got = np.concatenate([np.ravel(each.got) for each in outcomes if each.got is not None])
        shares, scales = self._errors[members], np.array([each.scale for each in outcomes])
        is_telling = len(np.unique(got)) >= 10
        for digits in range(1, 7):
            if (
                is_telling
                and (got == got.round(digits)).all()
                and max(shares * scales) <= 10**-digits
            ):
                return f"the answers are rounded to {digits} decimals"
        if shares.max() <= _SMALL and is_telling and (got == got.astype(np.float32)).all():
            return "the answers are in single precision (see the option dtype)"
        for sizes, unit in ((shares, "of the range"), (self._sizes[members], "* max(1, range)")):
            if sizes.max() <= _SMALL:
                most = f"{_rounded_up(sizes.max())} {unit}"
                return f"these errors are at most {most}, as from a loose tolerance (see tol, atol)"
        return None

    def _pattern(self, members: Bools, region: Region | None) -> str:
        """Counts leave out the inputs that shrinking chose, but sizes do not."""
        kinds = self._kinds[members]
        counted, errors = self._planned[members], self._errors[members]
        if not counted.any():
            return "it was seen only while another failure was shrunk"
        parts = []
        for kind in dict.fromkeys(kinds[np.argsort(-errors, kind="stable")]):
            largest, count = errors[kinds == kind].max(), (counted & (kinds == kind)).sum()
            if largest:
                parts.append(
                    f"{count or 'when shrunk, also'} {kind}, by up to {largest:.2g} of the range"
                )
        text = f"{counted.sum()} of {self._planned.sum()} inputs fail in this way"
        text += f" ({'; '.join(parts)})" if parts else ""
        if region is None:
            return text
        inside = region.holds & self._planned
        return f"{text}, {(members & inside).sum()} of them among {inside.sum()} {region.text}"


def _rounded_up(number: float) -> str:
    return f"{float(Context(2, ROUND_UP).create_decimal(f'{number:.6g}')):g}"
