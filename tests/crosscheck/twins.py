"""Run a method in the product and in `drqi.reference.algorithms`, and compare every number."""

from dataclasses import dataclass, field

import numpy as np
from hypothesis import Phase, given, settings, strategies as st
from tests.crosscheck import choices

import drqi
from drqi.reference.algorithms import (
    certify,
    drqi as algorithm_1,
    drvi_lcb,
    likelihood,
    lm_drqi,
    logged,
    vi_lcb,
    vi_lcb_bernstein,
    whole_row,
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
    if own.get("split") or (method == "likelihood" and case.kind.independent):
        options["seed"] = 0
    with choices.random_splits(case) as seen:
        found = drqi.fit(case.log, **options)
    expected = _reference_fit(case, options, seen)

    allowed, acts = case.setting.allowed, case.setting.allowed.any(axis=1)
    result = _comparison(case, expected.V[0, acts])
    if method in BALLS:  # Nor is every ball the whole simplex.
        result.radii_matter &= expected.radii[:, allowed].min() < 1
    elif method == "lm-drqi":  # Nor does nature send every feature to the worst outcome.
        V = np.append(expected.V[0], [0 if case.kind.endings else expected.V.min()] * 2)
        reach = expected.radii * (np.ptp(V) / 2 if own["form"] == "A" else 1)
        result.radii_matter &= (expected.centres @ V - reach > V.min()).any()
    below = SEARCH if method == "likelihood" and not case.kind.horizon else EXACT
    result.add("lower_bound", found.lower_bound, expected.lower_bound, below)
    result.add("values", _table(found.values, case), expected.V)
    result.add("policy", _table(found.policy, case)[:, acts], expected.policy[:, acts])
    if not own.get("split"):
        result.add("q", _table(found.q, case, by_pair=True), expected.Q[:, allowed])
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
        if split := _split(case, 1 / 2, seen):
            return likelihood.extended(setting, split, delta, choices.stakes)
        return whole_row.extended(setting, data, delta)
    if method in BALLS:
        return algorithm_1.extended(setting, data, delta, method, K, options.get("metric"))
    if method == "lm-drqi":
        form, theta = options["form"], options["theta"]
        return lm_drqi.extended(setting, data, case.phi, delta, form, theta, K)
    if method == "vi-lcb":
        if options["split"]:
            assert len(seen["folds"]) == 1 + (K or vi_lcb.sweeps(setting, data.N.sum()))
        return vi_lcb.extended(setting, data, delta, seen.get("folds"), K, **c)
    if method == "vi-lcb-bernstein":
        return vi_lcb_bernstein.extended(setting, data, delta, K, **c)
    return drvi_lcb.extended(setting, data, delta, SIGMA, K, **{"c": 0} if method == "drvi" else c)


def compare_certificates(case, rng, origin, baseline=None, *, stochastic=False, fault=1):
    """`baseline` is None, "logged" or "policy". The product gets `fault` times delta."""
    setting, options = case.setting, case.options | {"delta": fault * case.delta}
    if setting.independent:
        options["seed"] = 0
    policy, other = _any_policy(setting, rng, stochastic), _any_policy(setting, rng, False)
    offered, learned = _as_mapping(policy, setting), None
    with choices.random_splits(case) as seen:
        if origin != "independent":
            fitted = drqi.fit(case.log, **options).policy
            learned = _table(fitted, case)[..., None] == np.arange(policy.shape[-1])
            learned = 1.0 * (learned & setting.allowed)
        if origin == "held-out":
            policy, offered = learned, fitted
        found = drqi.certify(
            case.log,
            offered,
            baseline=_as_mapping(other, setting) if baseline == "policy" else baseline,
            learned_here=False if origin == "independent" else None,
            **options,
        )
    half, quarter = _split(case, 1 / 2, seen), _split(case, 1 / 4, seen)

    def candidate(policy):
        if origin == "independent":
            return certify.Candidate(policy, origin, quarter)
        if half is not None and (policy == learned).all():
            return certify.Candidate(policy, "held-out", half)
        return certify.Candidate(policy, "any", quarter)

    rival = candidate(other) if baseline == "policy" else None
    if baseline == "logged":
        # Whether the chain is worth trying affects only tightness: its share is set aside anyway.
        as_chain = any("as a chain" in spending.purpose for spending in found.ledger)
        rival = certify.Behaviour(_episodes(case), as_chain, quarter)
    expected = certify.extended(
        setting, case.data(), candidate(policy), case.delta, rival, choices.stakes
    )

    result = _comparison(case, expected.lower_values[0, setting.allowed.any(axis=1)])
    result.radii_matter &= expected.upper_bound < setting.ceiling() - 1e-3 * result.scale
    slack = EXACT if setting.horizon else SEARCH
    result.add("lower_bound", found.lower_bound, expected.lower_bound, below=slack)
    result.add("lower_values", _table(found.lower_values, case), expected.lower_values)
    for name, above in {
        "upper_bound": slack,
        "optimum_upper_bound": EXACT,
        "loss_upper_bound": slack + EXACT,
        # The product rounds logged returns up to 16 binary digits.
        "baseline_upper_bound": slack + 2**-14 * (baseline == "logged"),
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
    return np.array([[step.get(s, -1) for s in range(len(allowed))] for step in steps], float)


def _split(case, share, seen):
    if case.kind.independent:
        return likelihood.Split(*seen[share], share, at_random=True) if share in seen else None
    if case.kind.layout == "counts":
        return None
    n = likelihood.cut(len(case.log), share)
    return likelihood.Split(case.data(slice(n)), case.data(slice(n, None)), share)


def _episodes(case):
    rows = case.rows
    if case.kind.layout != "episodes" or case.kind.independent:
        return []
    firsts = np.flatnonzero(rows["step"] == 0).tolist()
    triples = list(zip(*(rows[name].tolist() for name in "sar"), strict=True))
    spans = zip(firsts, [*firsts[1:], len(triples)], strict=True)
    return [logged.Episode(triples[i:j], rows["s_next"][j - 1] == ENDED) for i, j in spans]


def _any_policy(setting, rng, stochastic):
    weights = rng.uniform(1, 3, (setting.steps, *setting.allowed.shape)) * setting.allowed
    if not stochastic:
        weights *= weights == weights.max(axis=-1, keepdims=True)
    return weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1)


def _as_mapping(policy, setting):
    steps = [{s: dict(enumerate(p)) for s, p in enumerate(step) if p.any()} for step in policy]
    return steps if setting.horizon else steps[0]
