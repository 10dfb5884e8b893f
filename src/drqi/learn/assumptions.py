"""The assumptions and warnings that follow from a task and its checks, whatever the method."""

import warnings
from collections.abc import Iterable, Sequence

from drqi.learn.checks.findings import Check
from drqi.learn.task import Task

WITHHELD = "The log contradicts an assumption of the bound, so the bound is withheld; see checks."
_ONLY_THE_FLOOR = (
    "The lower bound is only the floor, which every policy reaches: the log shows nothing more "
    "about this one."
)


def of_task(task: Task, checks: Sequence[Check]) -> tuple[str, ...]:
    """What every bound needs."""
    ranges = task.ranges
    model = "state and action" if task.stationary else "state, action and step"
    notes = [
        f"Each row's reward, next state and ending are a fresh draw from a law that depends only "
        f"on its {model}, and that will stay the same. Nothing unrecorded affects both the logged "
        "action and its outcome, and no row was kept or dropped because of its outcome."
    ]
    for check in checks:
        if check.status == "assumed":
            finding = check.message.partition(". ")[0]
            notes.append(f"The log contradicts this, and {check.id} was overruled. {finding}.")
    if task.rewards is not None:
        notes.append("The expected rewards are as declared; the logged rewards are not used.")
    notes.append("Every reward lies in [{:g}, {:g}].".format(*ranges.reward))
    if ranges.returns is not None:
        notes.append("Every return-to-go lies in [{:g}, {:g}].".format(*ranges.returns))
    if task.independent:
        notes.append("How often each pair was logged did not depend on any outcome.")
    if task.support is not None:
        notes.append("Each pair leads only to its declared next states, or ends the episode.")
    if not task.source.meaning.may_end:
        notes.append("No transition ends the episode, as the log has no column for endings.")
    return tuple(notes)


def warned(
    task: Task, checks: Sequence[Check], lower_bound: float | None, more: Iterable[str] = ()
) -> tuple[str, ...]:
    """A result's warnings, each of which is also raised at the caller of `fit` or `certify`."""
    found = [*task.source.notes, *task.remarks]
    found += [f"Check {c.id} refuted. {c.message}" for c in checks if c.status == "refuted"]
    if lower_bound is not None and _is_floor(task, lower_bound):
        found.append(_ONLY_THE_FLOOR)
        if task.source.meaning.order == "unlinked" and not task.independent:
            found[-1] += (
                " If the rows were sorted, put them back in the order in which they happened."
            )
    found += more
    for message in found:
        warnings.warn(message, stacklevel=4)
    return tuple(found)


def _is_floor(task: Task, value: float) -> bool:
    floor = task.ranges.floor()
    return value - floor <= 1e-9 * (task.ranges.ceiling() - floor)
