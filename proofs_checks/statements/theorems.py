"""Theorems 1 to 7 and Corollary 1, against the loss of the policies that `drqi.fit` returns."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

from sympy import log, sqrt

from drqi.proofs_checks import claim, exponents, measuring, worlds
from drqi.proofs_checks.claim import Judgement, Verdict
from drqi.proofs_checks.formulas import FORMULAS, THEOREMS, A, S, delta
from drqi.proofs_checks.judging import all_of, with_evidence
from drqi.proofs_checks.measuring import LINEAR, ONE_HOT
from drqi.proofs_checks.statements.witnesses import HUGE_LOG, check_expectation, check_first
from drqi.proofs_checks.worlds import Size

_METHODS = {"theorem-1": "tv", **{name: ball for ball, name in THEOREMS.items()}}
# The radius in use has the logarithm that Proposition 4 lacks.
_CHI2_WIDENING = sqrt(log(S**2 * A / delta) / log(1 / delta))


def _method(name: str) -> str:
    if name in ("theorem-2", "theorem-7"):  # They make Assumption 1.
        return ONE_HOT
    return _METHODS.get(name.removesuffix("-repaired"), LINEAR)


def check_converged(quick: bool, *, name: str, factor: Any = 1) -> Judgement:
    """The exponents decide if the bound has an open constant, and otherwise the violations."""
    formula, method = FORMULAS[name].times(factor), _method(name)
    violations = measuring.against_loss(formula, measuring.family_runs(quick, method))
    if not formula.is_open and name.endswith("-repaired"):  # Its printed form shows the exponents.
        return violations
    lines = exponents.axes(quick, measuring.base_size(method), linear=method in (LINEAR, ONE_HOT))
    if name == "theorem-1-repaired":
        sizes = [Size(states=states, delta=math.exp(-(states**2) / 2)) for states in (16, 24, 36)]
        lines[exponents.CONFIDENT] = sizes
    judged = formula.times(_CHI2_WIDENING) if name == "theorem-6" else formula
    growth = exponents.on_hard_models(quick, judged, method, lines)
    return with_evidence(growth if formula.is_open else violations, violations, growth)


def check_stopped_early(quick: bool, *, name: str) -> Judgement:
    """With so much data only the term in K is left, whatever the constant."""
    stopped = measuring.runs(_method(name), worlds.delayed(1), HUGE_LOG, range(8), iterations=1)
    model = "a delayed reward, gamma = 0.1, K = 1"
    return measuring.against_loss(FORMULAS[name], {model: [stopped]}, 1)


def check_inherited(quick: bool, *, name: str) -> Judgement:
    found = check_stopped_early(quick, name=name)
    if found.verdict != "fails":
        return found
    return replace(found, summary=f"it inherits the slip of eq-14: {found.summary}")


def check_repaired(quick: bool, *, name: str) -> Judgement:
    converged, early = check_converged(quick, name=name), check_stopped_early(quick, name=name)
    return all_of(converged, early)


def check_experiment(quick: bool) -> Judgement:
    sizes = (1_000, 4_000, 10_000, 100_000)
    cells = [measuring.runs("tv", worlds.frozenlake(), n, measuring.seeds(quick)) for n in sizes]
    return measuring.against_loss(FORMULAS["theorem-3"], {"FrozenLake": cells})


_BOUNDS = {
    "theorem-3": "64 gamma H^2 sqrt(C* S max(S, 2 log(2SA/delta)) / N)",
    "theorem-4": "64 gamma H^2 sqrt(C C* S^2 log(SA/delta) / N)",
    "theorem-5": "64 gamma H^2 sqrt(C C* S^2 log(S^2 A/delta) log(N) / N)",
    "theorem-6": "64 gamma H^2 sqrt(C C* S^2 log(S^2 A/delta) / N)",
    "theorem-7": "c log(N d H/delta) H^2 sqrt(d rank(Sigma) / (coverage N))",
    "corollary-1": "c log(N d H/delta) H^2 sqrt(d C+ rank(Lambda)^2 log(c/delta) / N)",
}
_WIDTHS = {
    "theorem-3": "4 max(S, 2 log(2SA/delta))",
    "theorem-4": "2 log(2^S SA/delta)",
    "theorem-5": "2 S t (1 + log(2t + 2)), where t = log(2 S^2 A/delta)",
    "theorem-6": "S (B + log(1/delta)), where B bounds one term of the closed-form radius",
}
_COORDINATES = "k is the number of features that the optimal policy meets"
_DRQI_ORDER = "DRQI loses at most a constant times H^2 sqrt(C* {} / N), with probability 1 - delta."
_LINEAR_ORDER = "LM-DRQI loses at most H^2 sqrt(d {} / (coverage N)), up to logarithms"


def _claim(
    claim_id: str, statement: str, check: Any, recorded: Verdict, remark: str = ""
) -> claim.Claim:
    kind, number, *variant = claim_id.split("-")
    name, method = f"{kind}-{number}", _method(f"{kind}-{number}")
    learner = f"DRQI with this library's {method} radius"
    if method in (LINEAR, ONE_HOT):
        learner = (
            "the printed set has no exact method, so LM-DRQI runs in form B, whose radius has the "
            "order of Eq. (13)"
        )
    if name in ("theorem-2", "theorem-7"):
        learner += (
            ". Any features are allowed"
            if variant == ["repaired"]
            else ". The features are one-hot, as Assumption 1 demands"
        )
        learner += ", and the coverage is that of Assumption 2"
    if claim_id == "theorem-6-converged":
        learner += (
            ". That is wider than the printed one by log(S^2 A/delta) / log(1/delta), as "
            "proposition-4 explains, so the exponents are judged with that factor"
        )
    return claim.simulated(
        claim_id,
        statement,
        f"Independent pairs and known rewards; {learner}.",
        check,
        recorded,
        source=", ".join([f"{kind.title()} {number}", *variant]),
        repair=f"{name}-repaired" if recorded in claim.FAULTS else None,
        remark=remark,
    )


def _converged(claim_id: str, statement: str, recorded: Verdict) -> claim.Claim:
    check = partial(check_converged, name=claim_id.removesuffix("-converged"))
    return _claim(claim_id, statement, check, recorded)


def _in_the_limit(name: str, recorded: Verdict) -> claim.Claim:
    statement = f"At convergence the loss is at most {_BOUNDS[name]}, with probability 1 - delta."
    return _converged(f"{name}-converged", statement, recorded)


def _repaired(name: str, statement: str, recorded: Verdict = "holds") -> claim.Claim:
    check = partial(check_repaired, name=f"{name}-repaired")
    return _claim(f"{name}-repaired", statement, check, recorded)


CLAIMS = [
    claim.enumerated(
        "theorem-1",
        "DRQI loses at most epsilon from N = c C* H^4 max(S^2, 2 log(2 S^2 A/delta)) / epsilon^2 "
        "on, with probability 1 - delta, for some c below 100.",
        "Independent pairs, known rewards, the radius of Eq. (9), and a large K.",
        check_first,
        "unstated-hypothesis",
        remark="It holds wherever log(2SA/delta) <= 6 S, by the repaired Theorem 3. Beyond that a "
        "factor S is missing from the logarithmic term. The witness needs about 1,000 states and "
        "log(1/delta) near 500,000. The rate in Table 1 is not affected.",
    ),
    _converged(
        "theorem-1-repaired", _DRQI_ORDER.format("S max(S, 2 log(2SA/delta))"), "order-only"
    ),
    _converged(
        "theorem-2", _LINEAR_ORDER.format("rank(Sigma)") + ", at convergence.", "order-only"
    ),
    _claim(
        "theorem-2-sweeps",
        "Theorem 2's bound holds after any number K of sweeps.",
        partial(check_stopped_early, name="theorem-2"),
        "unstated-hypothesis",
        "It needs a sufficiently large K, as Theorem 1 says. Theorem 7 has the term in K.",
    ),
    _converged("theorem-2-repaired", f"{_LINEAR_ORDER.format('k')}; {_COORDINATES}.", "order-only"),
    *(
        _claim(
            name,
            f"After K sweeps the loss is at most {bound} + 2 gamma^(K+1) H^2, with probability "
            "1 - delta.",
            partial(check_inherited, name=name),
            "fails",
            "Only the term in K is at fault, and only for gamma below 1/3: see eq-14. The first "
            "sweep gives Q = r whatever the set, so the witness holds for any radius and "
            "constant.",
        )
        for name, bound in _BOUNDS.items()
    ),
    *(
        _repaired(
            name,
            "With probability 1 - 2 delta the loss after K sweeps is at most gamma H^2 "
            f"sqrt(C* S max(2W, 8 log(S/delta)) / N) + gamma^K H, for W = {width}.",
        )
        for name, width in _WIDTHS.items()
    ),
    _repaired(
        "theorem-7",
        "With probability 1 - 2 delta the loss after K sweeps is at most gamma H^2 (2 R sqrt(k / "
        "(coverage N)) + 1/N) + gamma^K H, where R = sqrt(d) + sqrt((d log N + log(2d/delta))/2) "
        f"+ 1/2 and {_COORDINATES}.",
    ),
    _repaired(
        "corollary-1",
        f"After K sweeps the loss is at most {_BOUNDS['corollary-1']} + gamma^K H, with "
        "probability 1 - delta.",
        "order-only",
    ),
    _in_the_limit("theorem-3", "holds"),
    *(_in_the_limit(f"theorem-{number}", "order-only") for number in (4, 5, 6, 7)),
    _claim(
        "theorem-3-experiment",
        "Theorem 3's bound at the sizes of the paper's experiment: FrozenLake, up to 100,000 rows.",
        check_experiment,
        "vacuous",
        "This is drqi's observation: the paper does not claim that the bound is informative at "
        "these sizes. The check has gamma = 0.99, and the bound exceeds H for any gamma from 1/4 "
        "on.",
    ),
    replace(
        _claim(
            "theorem-3-expectation",
            "At convergence the bound holds for the loss averaged over logs, as the E_D in "
            "Theorems 1 to 7 says.",
            check_expectation,
            "gap",
            "With E_D the left side is not random, so a probability of 1 - delta has no meaning. "
            "The other claims read the theorems without E_D. Read with it, Theorem 3 is false "
            "unless delta H is added, which Eq. (18) leaves out.",
        ),
        method="exact enumeration",
    ),
]
