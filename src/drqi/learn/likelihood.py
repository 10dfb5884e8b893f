"""The likelihood certificate: bounds that cover one policy's value, not the whole model.

They cost no factor of S, but hold only for a policy that does not depend on the rows that certify
it. So `learn` chooses the policy on the earlier part of the log and certifies it on the later one.
"""

from drqi.confidence.budget import Budget
from drqi.core.arrays import Floats
from drqi.core.errors import InputError
from drqi.core.policy import one_hot
from drqi.learn import holdout, iteration, pairwise
from drqi.learn.evidence import FixedPolicy
from drqi.learn.holdout import Parts
from drqi.learn.start import Start
from drqi.learn.task import Learned, Task
from drqi.learn.whole_rows import WholeRows

LEARNING_SHARE = 0.5


def learn(task: Task, budget: Budget) -> Learned:
    if task.iterations is not None:
        raise InputError(
            "iterations does not apply to method likelihood, which runs to convergence"
        )
    parts = holdout.divide(task, LEARNING_SHARE)
    if parts is None:
        return _without_holdout(task, budget)
    actions, _, q = choose(task, parts)
    values, lower = held_out(task, one_hot(actions, task.n_actions), parts).bounds(task, budget)
    return Learned(actions, values, q, lower, (Start(task).assumption, *parts.assumptions), parts)


def choose(task: Task, parts: Parts) -> iteration.Plan:
    """The policy that the earlier part suggests."""
    cautious = pairwise.problems(task, parts.earlier, task.allowed, None)
    return iteration.plan(task, cautious, parts.earlier)


def held_out(task: Task, policy: Floats, parts: Parts) -> FixedPolicy:
    """The later part as evidence for a policy that depends only on the earlier one."""
    # Which pairs share delta must be settled before the later part is seen.
    trusted = (policy > 0) & ((parts.earlier.visits > 0) | (task.rewards is not None))
    n_events = parts.candidates * (trusted.sum() + 1)  # One for each pair, and one for the start.
    return FixedPolicy(policy, parts.later, trusted, n_events, parts)


def _without_holdout(task: Task, budget: Budget) -> Learned:
    """Certify every policy at once, so that any of them may be chosen."""
    model = WholeRows(task, budget.share("whole rows"), task.allowed)
    plan = iteration.plan(task, model.problems, task.tally)
    notes = (
        Start(task).assumption,
        "A table of counts cannot be split in time, so the bound pays for all policies at once. If "
        "the pairs were drawn independently, declaring that tightens it.",
    )
    return Learned(*plan, model.at_start(plan.values), notes)
