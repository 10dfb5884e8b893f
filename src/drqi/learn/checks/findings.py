"""The result of a check, and the words for what it found."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from drqi.core.errors import InputError
from drqi.core.meaning.terms import column_option
from drqi.core.source import Source
from drqi.learn.checks import scores
from drqi.learn.checks.contest import Evidence

NAMES = ("step", "drift", "history", "behaviour", "linearity")

_ADVICE = {
    "step": (
        "Perhaps rows are padding, or come from an autoreset, or time matters. Remove such rows, "
        "add the step to the state, or give a horizon with stationary=False (--by-step)."
    ),
    "drift": (
        "Either the rows were sorted, or the process changed. Put the rows back in the order in "
        "which they happened, or keep only those since the change. If they were drawn singly and "
        'then sorted, declare sampling="independent" (--sampling independent).'
    ),
    "history": (
        "Either the state leaves out something that matters, or rows were repeated, padded or "
        "sorted, or rewards were recorded late. Add what is missing to the state, or mend the rows."
    ),
    "behaviour": (
        "So there is no one logged behaviour to compare with. Keep only the rows of the behaviour "
        "that you mean, or give it as a policy."
    ),
    "linearity": "The process is not linear in these features. Use richer ones, or another method.",
}
_TIME_LIMIT = (
    "An ending on a fixed step is usually a time limit. Mark those rows as truncated; if all "
    f"endings are time limits, map their column with {column_option('truncated')}. If episodes do "
    "end then, add the step to the state, or give a horizon with stationary=False (--by-step)."
)


class Check(NamedTuple):
    """One assumption of a bound, held against the log.

    status: "passed" if the log does not contradict it, "refuted" if it does, "assumed" if it does
        and the user overruled that, and "untested" if the log cannot show either.
    """

    id: str
    status: Literal["passed", "refuted", "assumed", "untested"]
    message: str


def assumed_names(assume: str | Iterable[str], columns: Iterable[str]) -> frozenset[str]:
    names = frozenset([assume] if isinstance(assume, str) else assume)
    known = [*NAMES, *(f"column:{name}" for name in columns)]
    if unknown := sorted(map(str, names.difference(known))):
        raise InputError(f"there is no check {unknown[0]!r} to assume: {', '.join(known)}")
    return names


def overruled(checks: Sequence[Check], assumed: frozenset[str]) -> list[Check]:
    """A process that drifts also seems to have a memory, so to overrule that covers both."""
    if any(check.id == "drift" and check.status == "refuted" for check in checks):
        assumed |= {"step", "history"} if "drift" in assumed else set()
    return [
        check._replace(status="assumed")
        if check.status == "refuted" and check.id in assumed
        else check
        for check in checks
    ]


def refutation(check: str, found: Evidence, source: Source) -> Check:
    given = "state" if check == "behaviour" else "state and action"
    claim = f"Given the {given}, {found.score} depends on {found.suspect.what}"
    if found.score.endswith("starts"):
        claim = f"{found.score.capitalize()} depends on {found.suspect.what}"
    elif check == "linearity":
        claim = f"The features do not account for {found.score}"
    is_limit = check == "step" and found.score == scores.ENDING
    advice = _TIME_LIMIT if is_limit else _ADVICE[check]
    sentence = f"{claim}, by far more than chance{_example(found, source)}."
    return Check(check, "refuted", f"{sentence} {advice} {_overruling(check)}")


def objection(name: str, found: Evidence, cause: str, source: Source) -> Check:
    check = f"column:{name}"
    return Check(
        check,
        "refuted",
        f"The unused column {name!r} moves {found.score}{_example(found, source)}, and it "
        f"{cause}. If it is known before the action, add it to the state and the next "
        f"state, as in --column state=STATE,{name}. If it is the next state or marks an ending, "
        "map it to next_state or terminated. If it is something else that was recorded after the "
        f'action, it does no harm: pass assume=["{check}"] (--assume {check}).',
    )


def repetition(name: str, row: int, source: Source) -> Check:
    check = f"column:{name}"
    return Check(
        check,
        "refuted",
        f"Whole rows occur more than once, {name!r} included, as at {source.form.at(row)}. "
        f"A join or two overlapping exports can do that. Keep each row once. {_overruling(check)}",
    )


def _overruling(check: str) -> str:
    return f'To state the bound all the same, pass assume=["{check}"] (--assume {check}).'


def _example(found: Evidence, source: Source) -> str:
    if (row := found.example) is None:
        return ""
    state, action = source.state_space[row["state"][0]], source.action_space[row["action"][0]]
    step = f" at step {row['step'][0]} (from 0)" if found.suspect.check == "step" else ""
    return f", for example in state {state!r}, action {action!r}{step}"
