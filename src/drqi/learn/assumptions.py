"""The assumptions and warnings that follow from a dataset and its checks, whatever the method."""

import warnings
from collections.abc import Iterable, Sequence

import numpy as np

from drqi.core.arrays import Floats
from drqi.learn import deferring
from drqi.learn.checks.findings import Check
from drqi.learn.dataset import Dataset
from drqi.learn.deferring import Deferring
from drqi.simulate.sound import SoundLog

WITHHELD = "The log contradicts an assumption of the bound, so the bound is withheld; see checks."


def of_dataset(data: Dataset, checks: Sequence[Check]) -> tuple[str, ...]:
    """What every bound needs."""
    if isinstance(data, Deferring):
        return (*of_dataset(data.plain, checks), deferring.ASSUMPTION, deferring.AT_WORK)
    ranges = data.ranges
    model = "state and action" if data.stationary else "state, action and step"
    notes = [
        f"Each row's reward, next state and ending are a fresh draw from a law that depends only "
        f"on its {model}, and that will stay the same. Nothing unrecorded affects both the logged "
        "action and its outcome, and no row was kept or dropped because of its outcome."
    ]
    for check in checks:
        if check.status == "assumed":
            finding = check.message.partition(". ")[0]
            notes.append(f"The log contradicts this, and {check.id} was overruled. {finding}.")
    if data.rewards is not None:
        notes.append("The expected rewards are as declared; the logged rewards are not used.")
    notes.append("Every reward lies in [{:g}, {:g}].".format(*ranges.reward))
    if ranges.returns is not None:
        notes.append("Every return-to-go lies in [{:g}, {:g}].".format(*ranges.returns))
    if data.independent:
        notes.append("How often each pair was logged did not depend on any outcome.")
    if data.support is not None:
        notes.append("Each pair leads only to its declared next states, or ends the episode.")
    if not data.source.meaning.may_end:
        notes.append("No transition ends the episode, as the log has no column for endings.")
    return tuple(notes)


def warned(data: Dataset, checks: Sequence[Check], more: Iterable[str] = ()) -> tuple[str, ...]:
    """A result's warnings, each of which is also raised at the caller of `fit` or `certify`."""
    found = [*data.source.notes, *data.remarks]
    found += [f"Check {c.id} refuted. {c.message}" for c in checks if c.status == "refuted"]
    found += more
    if not isinstance(data.source, SoundLog):
        for message in found:
            warnings.warn(message, stacklevel=4)
    return tuple(found)


def omissions(data: Dataset, policy: Floats) -> tuple[str, ...]:
    """Warnings that usually mean that the policy and the log spell their labels differently."""
    used = policy.reshape(-1, *data.allowed.shape).max(axis=0) > 0
    visits, found = data.counted.visits, []
    if len(silent := np.flatnonzero(visits.any(axis=1) & ~used.any(axis=1))):
        found.append(
            f"The policy gives no action for {len(silent):,} of the logged states, such as "
            f"{data.state_space[silent[0]]!r}. The bounds allow for any action there."
        )
        if len(unseen := np.flatnonzero(used.any(axis=1) & ~visits.any(axis=1))):
            found[-1] += f" It names {data.state_space[unseen[0]]!r}, where the log never acts."
    if isinstance(data, Deferring):
        is_unlogged = used[:, :-1].any(axis=1) & ~visits.any(axis=1)
        if is_unlogged.any() and not data.declared:
            state = data.state_space[int(is_unlogged.argmax())]
            found.append(f"The policy names state {state!r}, where the log never acts.")
    if len(unknown := np.flatnonzero(used.any(axis=0) & ~visits.any(axis=0))):
        found.append(f"The log never takes the policy's action {data.action_space[unknown[0]]!r}.")
    return tuple(found)
