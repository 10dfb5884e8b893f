"""Whether a later run is slower than an earlier one, or has other answers."""

import math
from dataclasses import dataclass

from drqi.benchmarks.runs import Record, Run
from drqi.core.errors import InputError

_NOTABLE_BYTES = 2**20


@dataclass(frozen=True)
class Change:
    case: str
    verdict: str
    detail: str = ""
    old: Record | None = None
    new: Record | None = None

    @property
    def is_alarm(self) -> bool:
        return self.verdict in ("SLOWER", "ANSWER CHANGED", "FAILED", "DECLINED")


def check_threshold(threshold: float) -> None:
    if not 1 <= threshold < float("inf"):
        raise InputError(f"the threshold is a factor of at least 1, not {threshold}")


def compare(old: Run, new: Run, threshold: float) -> list[Change]:
    """A case is slower if its quartiles of time / yardstick lie `threshold` times apart."""
    check_threshold(threshold)
    shared = [name for name in new.records if name in old.records]
    changes = [change_of(name, old.records[name], new.records[name], threshold) for name in shared]
    changes += [Change(name, "FAILED", reason) for name, reason in new.failures.items()]
    lost = (name for name in new.declined if name in old.records)
    changes += [Change(name, "DECLINED", "the earlier run answered it") for name in lost]
    if all(change.verdict == "not comparable" for change in changes):
        cause = (
            "every shared case has another input or yardstick" if shared else "they share no case"
        )
        raise InputError(f"the runs are not comparable: {cause}")
    return changes


def answer_gap(old: list[float], new: list[float]) -> float:
    if len(old) != len(new):
        return float("inf")
    return max((abs(a - b) for a, b in zip(old, new, strict=True)), default=0)


def change_of(name: str, old: Record, new: Record, threshold: float) -> Change:
    if (old.problem, old.yardstick) != (new.problem, new.yardstick):
        return Change(name, "not comparable", "the input or the yardstick differs")
    gap = answer_gap(old.answer, new.answer)
    if gap > old.tolerance + new.tolerance:
        return Change(name, "ANSWER CHANGED", f"by {gap:.2g}", old, new)
    verdict = "same"
    if new.spread[0] > threshold * old.spread[1]:
        verdict = "SLOWER"
    elif old.spread[0] > threshold * new.spread[1]:
        verdict = "faster"
    elif new.ratio > threshold * old.ratio:
        verdict = "noisy"
    return Change(name, verdict, ", ".join(_other_changes(old, new, threshold)), old, new)


def _other_changes(old: Record, new: Record, threshold: float) -> list[str]:
    found = [
        f"{count} {before} -> {new.counts[count]}"
        for count, before in old.counts.items()
        if new.counts.get(count, before) != before
    ]
    if not math.isclose(old.tolerance, new.tolerance, rel_tol=0.02):
        found.append(f"tol {old.tolerance:.2g} -> {new.tolerance:.2g}")
    if old.peak_bytes is not None and new.peak_bytes is not None:
        least, most = sorted((old.peak_bytes, new.peak_bytes))
        if most > threshold * least + _NOTABLE_BYTES:
            found.append(f"memory {old.peak_bytes / 1e6:.0f} -> {new.peak_bytes / 1e6:.0f} MB")
    return found


def caveats(old: Run, new: Run) -> list[str]:
    notes = []
    if old.machine != new.machine:
        notes.append(
            f"The machines differ ({_differences(old.machine, new.machine)}). Absolute times are "
            "not comparable; ratios are compared, but they too can move with the hardware."
        )
    if old.versions != new.versions:
        notes.append(f"The versions differ ({_differences(old.versions, new.versions)}).")
    if old.solver != new.solver:
        notes.append(
            f"The solvers differ ({old.solver} -> {new.solver}): counts are not comparable."
        )
    shared = old.records.keys() & new.records.keys()
    for before, after in sorted({(old.records[n].clock, new.records[n].clock) for n in shared}):
        if before != after:
            notes.append(
                f"The clocks differ ({before} -> {after}). They agree on a solver that never "
                "waits, if the wall clock has an idle machine."
            )
    only_old = old.records.keys() - {*new.records, *new.failures, *new.declined}
    for which, names in (("old", only_old), ("new", new.records.keys() - old.records.keys())):
        if names:
            notes.append(f"Only in the {which} run, so not compared: {len(names)} of its cases.")
    return notes


def _differences(old: dict[str, str], new: dict[str, str]) -> str:
    changed = (key for key in {**old, **new} if old.get(key) != new.get(key))
    return ", ".join(f"{key} {old.get(key)} -> {new.get(key)}" for key in changed)
