"""Run a method in the product and in `drqi.reference.algorithms`, and compare every number."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from hypothesis import Phase, given, settings, strategies as st
from tests.crosscheck import choices

import drqi
from drqi.core.policy import AS_LOGGED
from drqi.reference.algorithms import (
    certify,
    drqi as algorithm_1,
    drvi_lcb,
    lcb_q,
    likelihood,
    lm_drqi,
    logged,
    plans,
    subsampling,
    vi_lcb,
    vi_lcb_bernstein,
)
from drqi.reference.algorithms.setting import ENDED, UNKNOWN

BALLS = ("tv", "wasserstein", "kl", "chi2", "interval")
SIGMA = 0.3

# Shares of the range of values. With 2,000 rows, 8% more delta moves a value by some 1e-4 of it.
EXACT = 1e-6
SEARCH = 2e-4  # The product's joint bound may stop this far short, and never goes beyond.


@dataclass
class Comparison:
    """`differences` has an entry for each number on which the two sides disagree."""

    scale: float
    radii_matter: bool = False
    differences: dict = field(default_factory=dict)

    def add(self, name, found, expected, below=EXACT, above=EXACT):
        if found is None or expected is None:
            agree = found is None and expected is None
        else:
            found, expected = np.broadcast_arrays(found, expected)
            error = (found - expected) / self.scale
            agree = ((-below <= error) & (error <= above)).all()
        if not agree:
            self.differences[name] = found, expected


def quick(cases, *chosen):
    """The cases as parameters, of which only the chosen ones run outside the deep profile."""
    assert set(chosen) <= set(cases)
    return [
        pytest.param(
            *(case if isinstance(case, tuple) else [case]),
            marks=() if case in chosen else pytest.mark.deep,
        )
        for case in cases
    ]


def check_on_drawn_logs(compare, least_share=0.8):
    """`compare(seed)` must find no difference, and the radii must matter on that share of logs."""
    mattered = []

    # One log for each test by default, and 25 in the deep profile. A seed has nothing to shrink.
    @settings(max_examples=max(settings().max_examples // 20, 1), phases=[Phase.generate])
    @given(st.integers(0, 2**32 - 1))
    def search(seed):
        comparison = compare(seed)
        assert not comparison.differences, comparison.differences
        mattered.append(comparison.radii_matter)

    search()
    assert np.mean(mattered) >= least_share


def compare_fits(case, method, *, fault=1, **own):
    """`own` are the method's options. The product gets `fault` times delta."""
    options = case.options | {"method": method, "delta": fault * case.delta} | own
    if method == "lm-drqi":
        theta = None if options.pop("rewards", None) is None else case.theta
        features = case.phi if case.kind.spaces else lambda s, a: case.phi[s, a]
        options |= {"features": features, "theta": theta}
    if method.startswith("drvi"):
        options["sigma"] = SIGMA
    if own.get("split") or method == "lcb-q" or (method == "likelihood" and case.kind.independent):
        options["seed"] = 0
    with choices.recording(case) as seen:
        found = drqi.fit(case.log, **options)
    expected = _reference_fit(case, options, seen)
    assert not seen.bets

    allowed, acts = case.setting.allowed, case.setting.allowed.any(axis=1)
    result = _comparison(case, expected.V[0, acts])
    if method in BALLS:  # Nor is every ball the whole simplex.
        result.radii_matter &= expected.radii[:, allowed].min() < 1
    elif method == "lm-drqi":  # Nor does nature send every feature to the worst outcome.
        V = np.append(expected.V[0], [0 if case.kind.endings else expected.V.min()] * 2)
        reach = expected.radii * (np.ptp(V) / 2 if own["form"] == "A" else 1)
        result.radii_matter &= (expected.centres @ V - reach > V.min()).any()
    below = SEARCH if method == "likelihood" else EXACT
    result.add("lower_bound", found.lower_bound, expected.lower_bound, below)
    result.add("values", _table(found.values, case), expected.V)
    result.add("policy", _table(found.policy, case)[:, acts], expected.policy[:, acts])
    if not (method == "vi-lcb" and own["split"]):
        Q = expected.Q[..., : case.kind.actions]
        result.add("q", _table(found.q, case, by_pair=True), Q[:, allowed])
    # The product lists the states, then the ending, then any state never seen.
    outcomes = [*range(len(allowed))] + [ENDED] * case.kind.endings
    outcomes += [UNKNOWN] * (not case.kind.spaces)
    if method == "lm-drqi":
        result.add("radii", found.radii / expected.radii, 1)
        result.add("centres", found.centres, expected.centres[:, outcomes])
    elif method in BALLS:
        # Without rows, both balls are the whole simplex, however they say so.
        has_rows = case.data().complete_rows().visits[:, allowed] > 0
        radii, centres = (_table(x, case, by_pair=True) for x in (found.radii, found.centres))
        result.add("radii", np.where(has_rows, radii, 0), expected.radii[:, allowed] * has_rows)
        result.add("centres", centres, expected.centres[:, allowed][..., outcomes])
    return result


def _reference_fit(case, options, seen):
    setting, data, delta = case.setting, case.data(), case.delta
    method, K = options["method"], options.get("iterations")
    c = {"c": options["penalty_constant"]} if "penalty_constant" in options else {}
    if method == "likelihood":
        log = _log(case, options, seen)
        return likelihood.extended(setting, log, delta, "fallback" in options, seen.stakes)
    if method in BALLS:
        return algorithm_1.extended(setting, data, delta, method, K, options.get("metric"))
    if method == "lm-drqi":
        form, theta = options["form"], options["theta"]
        return lm_drqi.extended(setting, data, case.phi, delta, form, theta, K)
    if method == "vi-lcb":
        if options["split"]:
            assert len(seen.folds) == 1 + (K or vi_lcb.sweeps(setting, data.N.sum()))
        return vi_lcb.extended(setting, data, delta, seen.folds, K, **c)
    if method == "lcb-q":
        rows, in_order = _in_turn(case, seen)
        return lcb_q.extended(setting, data, rows, delta, in_order, **c)
    subsample, is_sound = None, False
    if options.get("split"):
        rows, in_order = _in_turn(case, seen)
        subsample, is_full = subsampling.extended(setting, rows, delta, not case.kind.stationary)
        is_sound = in_order and is_full
    if method == "vi-lcb-bernstein":
        c |= {"subsample": subsample, "is_sound": is_sound}
        return vi_lcb_bernstein.extended(setting, data, delta, K, **c)
    c = {"c": 0} if method == "drvi" else c
    return drvi_lcb.extended(setting, data, delta, SIGMA, K, **c, subsample=subsample)


def _in_turn(case, seen):
    """The rows as a method must take them, and whether a proof may rest on that order."""
    rows, is_counts = case.listed(), case.kind.layout == "counts"
    if not (case.kind.independent or is_counts):
        return rows, True
    assert sorted(seen.shuffled) == sorted(rows)
    return seen.shuffled, case.kind.independent


def compare_certificates(
    case, rng, origin, baseline=None, *, stochastic=False, fault=1, learned_from=None, **own
):
    """`baseline` is None, "logged" or "policy". The product gets `fault` times delta.

    A held-out policy is learned from the first `learned_from` rows. `own` are further options, of
    which `fallback` may also be "baseline", for a baseline that alone acts as logged.
    """
    fallback = own.pop("fallback", None)
    setting, options = case.setting, case.options | {"delta": fault * case.delta} | own
    if setting.independent:
        options["seed"] = 0
    if fallback == "logged":
        options["fallback"] = fallback
    policy = _any_policy(setting, rng, stochastic, defers=fallback == "logged")
    other = _any_policy(setting, rng, False, defers=fallback is not None)
    offered, learned = _as_mapping(policy, setting), None
    if origin == "any" or (origin, baseline) == ("held-out", "policy"):
        # A random policy may happen to be the one that the default method learns.
        deferring = {"fallback": "logged"} if fallback else {}
        learned = _one_hot(drqi.fit(case.log, **options | deferring).policy, case, fallback)
    if origin == "held-out":
        offered = drqi.fit(case.beginning(learned_from), **options).policy
        policy = _one_hot(offered, case, fallback == "logged")
    with choices.recording(case) as seen:
        found = drqi.certify(
            case.log,
            offered,
            baseline=_as_mapping(other, setting) if baseline == "policy" else baseline,
            learned_here=False if origin == "independent" else None,
            **options,
        )

    def candidate(policy, origin):
        if origin != "independent" and case.kind.layout == "counts" and not setting.independent:
            origin = "any"
        elif origin == "any" and (policy == learned[..., : policy.shape[-1]]).all():
            origin = "held-out"
        return certify.Candidate(policy, origin)

    first, rival = replace(candidate(policy, origin), learned_from=learned_from), None
    if baseline == "policy":
        rival = candidate(other, "independent" if origin == "independent" else "any")
    elif baseline == "logged":
        # Whether this is worth trying affects only tightness: its share is set aside anyway.
        as_policy = any("as a chain" in spending.purpose for spending in found.ledger)
        is_markov = any("looked only at the state" in note for note in found.assumptions)
        rival = certify.Behaviour(_episodes(case), is_markov, as_policy)
    log = _log(case, options, seen)
    expected = certify.extended(setting, log, first, case.delta, rival, seen.stakes)
    assert not seen.bets

    result = _comparison(case, expected.lower_values[0, setting.allowed.any(axis=1)])
    result.radii_matter &= expected.upper_bound < setting.ceiling() - 1e-3 * result.scale
    rounding = 2**-14 * (baseline == "logged")  # The product rounds returns up to 16 binary digits.
    gains = found.gain_lower_bound, expected.gain_lower_bound
    result.add("gain_lower_bound", *gains, below=2 * SEARCH + rounding)
    result.add("lower_bound", found.lower_bound, expected.lower_bound, below=SEARCH)
    result.add("lower_values", _table(found.lower_values, case), expected.lower_values)
    for name, above in {
        "upper_bound": SEARCH,
        "optimum_upper_bound": EXACT,
        "loss_upper_bound": SEARCH + EXACT,
        "baseline_upper_bound": SEARCH + rounding,
    }.items():
        result.add(name, getattr(found, name), getattr(expected, name), 2 * EXACT, above)
    return result


def _comparison(case, values):
    """The radii matter if they leave some state's value clear of the floor."""
    floor, scale = case.setting.floor(), case.setting.ceiling() - case.setting.floor()
    return Comparison(scale, radii_matter=values.max() > floor + 0.01 * scale)


def _table(mapping, case, by_pair=False):
    """A result's mapping, or its tuple of them, as an array by step and state or allowed pair."""
    allowed = case.setting.allowed
    steps = mapping if isinstance(mapping, tuple) else [mapping]
    if by_pair:
        return np.array([[step[s, a] for s, a in np.argwhere(allowed).tolist()] for step in steps])
    S, A = allowed.shape
    if getattr(steps[0], "default", None) is AS_LOGGED:
        return np.array([[dict(step).get(s, A) for s in range(S)] for step in steps], float)
    return np.array([[step.get(s, -1) for s in range(S)] for step in steps], float)


def _one_hot(policy, case, defers):
    allowed = (logged.with_action(case.setting) if defers else case.setting).allowed
    return 1.0 * ((_table(policy, case)[..., None] == np.arange(allowed.shape[1])) & allowed)


def _log(case, options, seen):
    if case.kind.independent or case.kind.layout == "counts":
        return plans.Table(case.data(), seen.divide if case.kind.independent else None)
    firsts = np.flatnonzero(case.rows["step"] == 0) if case.kind.layout == "episodes" else None
    return plans.Ordered(case.data, firsts, any_stopping=options.get("stopping") == "any")


def _episodes(case):
    rows = case.rows
    if case.kind.layout != "episodes" or case.kind.independent:
        return []
    firsts = np.flatnonzero(rows["step"] == 0).tolist()
    triples = list(zip(*(rows[name].tolist() for name in "sar"), strict=True))
    spans = zip(firsts, [*firsts[1:], len(triples)], strict=True)
    return [logged.Episode(triples[i:j], rows["s_next"][j - 1] == ENDED) for i, j in spans]


def _any_policy(setting, rng, stochastic, defers):
    weights = rng.uniform(1, 3, (setting.steps, *setting.allowed.shape)) * setting.allowed
    if not stochastic:
        weights *= weights == weights.max(axis=-1, keepdims=True)
    policy = weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1)
    if not defers:
        return policy
    chooses = rng.random((*policy.shape[:2], 1)) < 0.5
    chooses[0, :2, 0] = rng.permutation([True, False])
    return np.where(chooses, np.pad(policy, [(0, 0), (0, 0), (0, 1)]), logged.everywhere(setting))


def _as_mapping(policy, setting):
    A = setting.allowed.shape[1]
    steps = [
        {
            s: AS_LOGGED if p[A:].any() else dict(enumerate(p[:A]))
            for s, p in enumerate(step)
            if p.any()
        }
        for step in policy
    ]
    return steps if setting.horizon else steps[0]
