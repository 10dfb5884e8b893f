"""The likely cause of a failure, from how the code answers many inputs.

One answer can match a known mistake by chance, so a mistake must explain nearly all wrong answers.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from drqi.core.arrays import Floats
from drqi.testing.exact.case import Case
from drqi.testing.findings import WRONG_NUMBER, Outcome

Probe = tuple[Case, Outcome]
Explains = Callable[[Case, Outcome], bool]

_MOST = 0.9
_SHORT_ROW = 8


class Trait(NamedTuple):
    text: str
    holds: Callable[[Case], object]
    cause: str


def _numbers(case: Case) -> Floats:
    return case.v if case.rewards is None else np.append(case.rewards, case.v)


TRAITS = [
    Trait("constant values", lambda c: np.ptp(_numbers(c)) == 0, "constant values are mishandled"),
    Trait("tied values", lambda c: len(set(c.v.tolist())) < c.n_states, "ties are mishandled"),
    Trait(
        "a probability of 0", lambda c: (c.p == 0).any(), "a state of probability 0 is mishandled"
    ),
    Trait(
        "an outlying value of probability 0",
        lambda c: any(0 < 2 * np.ptp(c.v[row > 0]) < np.ptp(c.v) for row in c.p),
        "a state of probability 0 spoils the scaling of v",
    ),
    Trait(
        "a probability between 0 and 1e-4",
        lambda c: ((c.p > 0) & (c.p < 1e-4)).any(),
        "tiny probabilities are dropped or underflow",
    ),
    Trait("a negative value", lambda c: _numbers(c).min() < 0, "negative values are mishandled"),
    Trait(
        "a value beyond 100 in size",
        lambda c: np.abs(_numbers(c)).max() > 100,
        "overflow or lost digits: the values are not shifted and scaled first",
    ),
    Trait(
        "values that differ by less than 0.01",
        lambda c: 0 < np.ptp(_numbers(c)) < 0.01,
        "an absolute tolerance where a relative one is needed",
    ),
]


def diagnose(
    smallest: Probe, probes: Sequence[Probe], mistakes: Mapping[str, Explains], unit: int
) -> tuple[str | None, str]:
    """The likely cause, if there is one, and what the failures have in common."""
    probes = [smallest, *probes]
    failed = [probe for probe in probes if probe[1].fault]
    kinds = Counter(outcome.fault.kind for _, outcome in failed if outcome.fault)
    counted = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
    pattern = f"{len(failed)} of {len(probes)} inputs tried fail ({counted})"
    fault = smallest[1].fault
    assert fault is not None
    is_numeric = fault.kind in WRONG_NUMBER
    alike = WRONG_NUMBER if is_numeric else (fault.kind,)
    failed = [probe for probe in failed if probe[1].fault and probe[1].fault.kind in alike]
    largest = max(outcome.error for _, outcome in failed)
    pattern += f", by up to {largest:.2g} of the range" if is_numeric else ""
    known, is_whole = _known_mistake(smallest, probes, mistakes) if is_numeric else (None, False)
    if is_whole:
        return known, pattern
    traits = _shared_traits([case for case, _ in failed], [case for case, _ in probes], unit)
    if traits:
        which = "wrong number" if is_numeric else f"failure of the kind '{fault.kind}'"
        pattern += f"; each {which} has {' or '.join(trait.text for trait in traits)}"
    causes = [trait.cause for trait in traits]
    if known:
        causes.append(f"the wrong answers fit this: {known}")
    if not causes and is_numeric and largest < 0.25:
        causes = ["no known formula matches and the errors are small, as with a loose tolerance"]
    return "; ".join(causes) or None, pattern


def _known_mistake(
    smallest: Probe, probes: Sequence[Probe], mistakes: Mapping[str, Explains]
) -> tuple[str | None, bool]:
    """The mistake that explains the wrong answers best, and whether it fits the right ones too."""
    answered = [
        (case, outcome)
        for case, outcome in probes
        if outcome.got is not None and (case.n_states <= _SHORT_ROW or case is smallest[0])
    ]
    wrong = [probe for probe in answered if probe[1].fault]
    right = [probe for probe in answered if not probe[1].fault]
    scores = {}
    for text, explains in mistakes.items():
        if explains(*smallest):
            matched = sum(explains(*probe) for probe in wrong)
            if matched >= max(_MOST * len(wrong), 3):
                scores[text] = matched, sum(not explains(*probe) for probe in right)
    if not scores:
        return None, False
    best = max(scores, key=lambda text: scores[text][0] - scores[text][1])
    if scores[best][1] <= (1 - _MOST) * scores[best][0]:
        return best, True
    # It holds only in a corner, where many mistakes agree. The later ones are the plainer.
    return max(reversed(scores), key=lambda text: scores[text][0]), False


def _shared_traits(failed: Sequence[Case], tried: Sequence[Case], unit: int) -> tuple[Trait, ...]:
    """The rarest trait, or pair of traits, that every failure has, unless chance explains it."""
    traits = [*TRAITS, *_thresholds(failed, unit)]
    among_failed = np.array([[bool(trait.holds(case)) for case in failed] for trait in traits])
    among_tried = np.array([[bool(trait.holds(case)) for case in tried] for trait in traits])
    groups = [[index] for index in range(len(traits))]
    groups += [list(two) for two in combinations(range(len(TRAITS)), 2)]
    shares = [
        (among_tried[group].any(axis=0).mean() * (1.3 if len(group) > 1 else 1), group)
        for group in groups
        if among_failed[group].any(axis=0).all()
    ]
    share, group = min(shares)
    is_telling = share < 0.5 and share ** len(failed) < 0.01
    return tuple(traits[index] for index in group) if is_telling else ()


def _thresholds(failed: Sequence[Case], unit: int) -> list[Trait]:
    """Traits whose limit is set by the failures themselves. Only extreme limits are kept."""
    states = min(case.n_states for case in failed)
    gamma = min(case.gamma for case in failed)
    least = min(case.radius.max() for case in failed)
    most = max(case.radius.min() for case in failed)
    traits = [Trait("", lambda _: True, "")]
    if states > 5:
        text = f"at least {states} states"
        traits.append(Trait(text, lambda c: c.n_states >= states, "long rows are mishandled"))
    if least >= 0.5:
        text = f"a radius of at least {unit * least:g}"
        traits.append(Trait(text, lambda c: c.radius.max() >= least, "large radii are mishandled"))
    if most <= 0.01:
        text = f"a radius of at most {unit * most:g}"
        traits.append(Trait(text, lambda c: c.radius.min() <= most, "small radii are mishandled"))
    if gamma >= 0.9:
        cause = "the iteration stops too early when gamma is near 1"
        traits.append(Trait(f"a gamma of at least {gamma:g}", lambda c: c.gamma >= gamma, cause))
    return traits
