"""Delta cannot be spent twice, and each method spends it as the manual's table says."""

import re
from collections import defaultdict
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import sympy
from sympy.parsing.sympy_parser import implicit_multiplication, standard_transformations

import drqi
from drqi.confidence.budget import Budget
from drqi.simulate.worlds import random_mdp

MANUAL = (Path(__file__).parents[2] / "docs/theory/guarantees.md").read_text("utf-8")
ROW = re.compile(r"^\| (.+) \| (.+) \| ([\d/]+) \| ([\dmP ()+]+) \|$", re.MULTILINE)
LOG = drqi.sample(random_mdp(3, 2, 3, 0.5, seed=0), 2000, max_steps=10)
ARGUMENTS = {"gamma": 0.5, "reward_range": (0, 1), "delta": 0.01}


def fits(*methods, **options):
    return lambda: [drqi.fit(LOG, method=name, **ARGUMENTS, **options) for name in methods]


def of_counts():
    rows = LOG.counted()
    columns = (rows.states, rows.actions, rows.rewards, rows.next_states)
    log = drqi.Log(*columns, counts=rows.counts, state_space=3, action_space=2)
    return [drqi.fit(log, **ARGUMENTS)]


CALLS = {
    "`likelihood`": fits("likelihood"),
    "`likelihood`, counts": of_counts,
    "DRQI": fits("tv", "wasserstein", "kl", "chi2", "interval"),
    "`lm-drqi`": fits("lm-drqi", features=np.eye(6).reshape(3, 2, 6)),
    "`vi-lcb`": fits("vi-lcb", "lcb-q"),
    "`certify`, independent": lambda: [
        drqi.certify(LOG, [0, 1, 0], learned_here=False, **ARGUMENTS)
    ],
    "`certify`, baseline": lambda: [
        drqi.certify(LOG, [0, 1, 0], baseline=[1, 1, 0], learned_here=False, **ARGUMENTS)
    ],
}


def documented():
    table, rules = defaultdict(dict), (*standard_transformations, implicit_multiplication)
    section = MANUAL.partition("## Where δ goes")[2].partition("\n## ")[0]
    for call, purpose, share, events in ROW.findall(section):
        count = sympy.parse_expr(events.replace("P", "6").replace("m", "3"), transformations=rules)
        table[call][purpose] = [0.01 * Fraction(share), int(count)]
    return table


@pytest.mark.parametrize("call", sorted(CALLS.keys() | documented().keys()))
def test_the_ledger_is_the_table_of_the_manual(call):
    expected = {purpose: pytest.approx(entry) for purpose, entry in documented()[call].items()}
    for result in CALLS[call]():
        assert {e.purpose: [e.delta, np.exp(e.ln_events)] for e in result.ledger} == expected
        assert sum(entry.delta for entry in result.ledger) == pytest.approx(0.01)


def test_a_budget_cannot_be_spent_twice():
    budget = Budget(0.05)
    half = budget.share("half", 0.5)
    assert half.spend_on(5) == 0.005
    for again in (half.spend, lambda: half.share("more", 0.1), lambda: budget.share("more", 0.51)):
        with pytest.raises(AssertionError, match="spent twice"):
            again()
    with pytest.raises(AssertionError, match="spent twice"):
        budget.spend()
    assert budget.share("rest", 0.5).spend(np.log(2)) == pytest.approx(np.log(80))
