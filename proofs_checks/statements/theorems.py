"""Theorems 1 to 7 and Corollary 1, against the loss of the policies that `drqi.fit` returns."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from drqi.core.mdp import MDP
from drqi.proofs_checks import bounds, claim, formulas, measuring, worlds
from drqi.proofs_checks.claim import Judgement, Verdict
from drqi.proofs_checks.formulas import FORMULAS, THEOREMS
from drqi.proofs_checks.judging import Instance, all_of, inequality, with_evidence
from drqi.proofs_checks.measuring import LINEAR, ONE_HOT
from drqi.proofs_checks.multinomial import chances, compositions
from drqi.proofs_checks.worlds import Size, World

_METHODS = {"theorem-1": "tv", **{name: ball for ball, name in THEOREMS.items()}}
_HUGE_LOG = 10**15


def _method(name: str) -> str:
    if name in ("theorem-2", "theorem-7"):  # They make Assumption 1.
        return ONE_HOT
    return _METHODS.get(name.removesuffix("-repaired"), LINEAR)


def check_converged(quick: bool, *, name: str, factor: Any = 1) -> Judgement:
    """The exponents decide if the bound has an open constant, and otherwise the violations."""
    formula, method = FORMULAS[name].times(factor), _method(name)
    lines = measuring.axes(quick, measuring.base_size(method), linear=method in (LINEAR, ONE_HOT))
    if name.startswith("theorem-1"):
        sizes = [Size(states=states, delta=math.exp(-(states**2) / 2)) for states in (16, 24, 36)]
        lines[measuring.CONFIDENT] = sizes
    violations = measuring.against_loss(name, formula, measuring.family_runs(quick, method))
    growth = measuring.hard_exponents(quick, name, formula, method, lines)
    is_open = formula.statistical.has(formulas.c)
    return with_evidence(growth if is_open else violations, violations, growth)


def check_stopped_early(quick: bool, *, name: str) -> Judgement:
    """With so much data only the term in K is left, whatever the constant."""
    stopped = measuring.runs(_method(name), worlds.delayed(1), _HUGE_LOG, 8, iterations=1)
    model = "a delayed reward, gamma = 0.1, K = 1"
    return measuring.against_loss(name, FORMULAS[name], {model: [stopped]}, 1)


def check_repaired(quick: bool, *, name: str) -> Judgement:
    converged, early = check_converged(quick, name=name), check_stopped_early(quick, name=name)
    return all_of(converged, replace(early, tables=early.tables[:1]))


def check_experiment(quick: bool) -> Judgement:
    sizes = (1_000, 4_000, 10_000, 100_000)
    cells = [measuring.runs("tv", worlds.frozenlake(), n, measuring.seeds(quick)) for n in sizes]
    return measuring.against_loss("theorem-3", FORMULAS["theorem-3"], {"FrozenLake": cells})


def check_expectation(quick: bool) -> Judgement:
    """A worse action that gets a few draws, however large N is, is lucky with a fixed chance."""
    draws, delta, samples = 40, 0.5, 1e40
    rows = np.array([[[0, 0.5, 0.5], [0, 0.49, 0.51]], [[0, 1, 0]] * 2, [[0, 0, 1]] * 2])
    mdp = MDP(rows, [[0, 0], [1, 1], [0, 0]], 0.5, start=[1, 0, 0])
    pairs = np.array([[0.2, draws / samples], [0.2, 0.2], [0.2, 0.2]])
    world = World(mdp, pairs, np.zeros(3, dtype=np.int64))
    # The other pairs' radii are already far below the margin of a lucky draw.
    counts, outcomes = (rows * _HUGE_LOG).astype(np.int64), compositions(draws, 2)[-draws // 4 :]
    losses = []
    for lucky in outcomes:
        counts[0, 1, 1:] = lucky
        losses.append(world.optimum - world.value(measuring.learn("tv", world, counts, delta)[0]))
    exactly_so_many = math.exp(draws * math.log(draws) - draws - math.lgamma(draws + 1))
    expected = (1 - delta) * exactly_so_many * float(chances(outcomes, rows[0, 1, 1:]) @ losses)
    bound = bounds.loss_bound(
        "theorem-3", measuring.setting_for("theorem-3", world, delta), samples
    )
    inputs = {"N": samples, "delta": delta, "success rates": (0.5, 0.49), "mean draws": draws}
    return inequality([Instance(expected, bound, inputs)], "the mean loss", "the bound")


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
            ". The features are any"
            if variant == ["repaired"]
            else ". The features are one-hot, as Assumption 1 demands"
        )
        learner += ", and the coverage is that of Assumption 2"
    if claim_id == "theorem-6-converged":
        learner += ", which is wider than the printed one by a logarithm (see proposition-4)"
    return claim.simulated(
        claim_id,
        statement,
        f"Independent pairs and known rewards; {learner}. Tables set an open constant to 1.",
        check,
        recorded,
        source=", ".join([f"{kind.title()} {number}", *variant]),
        repair=f"{name}-repaired" if recorded in (*claim.FAULTS, "inconclusive") else None,
        remark=remark,
    )


def _converged(claim_id: str, statement: str, recorded: Verdict, remark: str = "") -> claim.Claim:
    check = partial(check_converged, name=claim_id.removesuffix("-converged"))
    return _claim(claim_id, statement, check, recorded, remark)


def _in_the_limit(name: str, recorded: Verdict) -> claim.Claim:
    statement = f"At convergence the loss is at most {_BOUNDS[name]}, with probability 1 - delta."
    return _converged(f"{name}-converged", statement, recorded)


def _repaired(name: str, statement: str, recorded: Verdict = "holds") -> claim.Claim:
    check = partial(check_repaired, name=f"{name}-repaired")
    return _claim(f"{name}-repaired", statement, check, recorded)


CLAIMS = [
    _converged(
        "theorem-1",
        _DRQI_ORDER.format("max(S^2, 2 log(2 S^2 A/delta))"),
        "inconclusive",
        "The constant grows only where log(1/delta) is of the order S^2. The check goes down to "
        "delta = exp(-648), and stays far below the 100 that the paper's O() allows.",
    ),
    _converged(
        "theorem-1-repaired", _DRQI_ORDER.format("S max(S, 2 log(2SA/delta))"), "order-only"
    ),
    _converged(
        "theorem-2",
        _LINEAR_ORDER.format("rank(Sigma)") + ".",
        "order-only",
        "The theorem leaves out that K must be large.",
    ),
    _converged("theorem-2-repaired", f"{_LINEAR_ORDER.format('k')}; {_COORDINATES}.", "order-only"),
    *(
        _claim(
            name,
            f"After K sweeps the loss is at most {bound} + 2 gamma^(K+1) H^2, with probability "
            "1 - delta.",
            partial(check_stopped_early, name=name),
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
        "With probability 1 - delta the loss after K sweeps is at most gamma H^2 (2 R sqrt(k / "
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
        "The bound limits the loss in the paper's own experiment: FrozenLake, up to 100,000 rows.",
        check_experiment,
        "vacuous",
    ),
    replace(
        _claim(
            "theorem-3-expectation",
            "At convergence the bound holds for the loss averaged over logs, as the E_D in "
            "Theorems 1 to 7 says.",
            check_expectation,
            "gap",
            "The theorems put both E_D and a probability on the loss. Eq. (18) averages a bound "
            "that holds only with probability 1 - delta, so it leaves out delta H. The repair "
            "proves the bound with high probability, and without E_D.",
        ),
        method="exact enumeration",
    ),
]
