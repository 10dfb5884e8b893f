"""What `drqi solve` prints."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from drqi.cli import output
from drqi.cli.output import print_table, say

if TYPE_CHECKING:
    from drqi.core.mdp import MDP
    from drqi.core.solution import Solution

_STATES_SHOWN, _MOST_DIGITS = 30, 10


@dataclass(frozen=True)
class Report:
    mdp: "MDP"
    found: "Solution"
    settings: dict[str, Any]
    is_evaluation: bool
    has_start: bool

    def document(self) -> dict[str, Any]:
        values, policy = self._by_label(self.found.values, self.found.policy)
        return {
            "settings": self.settings,
            "start_value": _in_json(self.found.start_value),
            "start_error": self._start_error(),
            "error_bound": self.found.error_bound,
            "assumptions": self._assumptions(),
            "terminal_states": self._terminal_states(),
            "values": values,
            "policy": policy,
        }

    def show(self) -> None:
        found, settings = self.found, self.settings
        whose = "The policy's" if self.is_evaluation else "The optimal"
        case = "" if settings["ball"] is None else f" {settings['nature']}-case"
        what = "probability" if settings["reach"] else "value"
        start = supported(found.start_value, self._start_error())
        say(f"{whose}{case} {what} from the start is {start}.")
        say(f"Before rounding, no value is off by more than {output.up(found.error_bound)}.\n")
        values, errors, policy = found.values, found.errors, found.policy
        if settings["horizon"] is not None:
            values, errors, policy = values[0], errors[0], policy[0]
            say("The first step:")
        shown = zip(self.mdp.state_space[:_STATES_SHOWN], policy, values, errors, strict=False)
        rows = [
            (state, _in_words(self._named(choice.tolist())), supported(value, error))
            for state, choice, value, error in shown
        ]
        print_table(("state", "action", "value"), rows)
        if len(values) > _STATES_SHOWN:
            say(f"... and {len(values) - _STATES_SHOWN:,} more states; --json gives them all.")
        if terminal := self._terminal_states():
            more = len(terminal) - _STATES_SHOWN
            names = ", ".join(terminal[:_STATES_SHOWN]) + (
                f" and {more:,} more" if more > 0 else ""
            )
            say(f"\nThese states have no rows, so they are terminal: {names}.")
        for sentence in self._assumptions():
            say(f"\n{sentence}")

    def _start_error(self) -> float:
        values, errors = self.found.values, self.found.errors
        if self.settings["horizon"] is not None:
            values, errors = values[0], errors[0]
        if not math.isfinite(self.found.start_value):
            return 0.0
        starts = self.mdp.start > 0
        rounding = (starts.sum() - 1) * 2.0**-51 * abs(values[starts])
        return float(self.mdp.start[starts] @ (errors[starts] + rounding))

    def _assumptions(self) -> list[str]:
        notes, starts = list(self.found.assumptions), int((self.mdp.start > 0).sum())
        if not self.has_start and "init" not in self.mdp.labels:
            notes.append("The start value is the mean over all states, since no start was given.")
        elif not self.has_start and starts > 1:
            notes.append(f"The start value is the mean over the {starts:,} states labelled init.")
        return notes

    def _terminal_states(self) -> list[str]:
        (idle,) = (self.mdp.allowed.sum(axis=1) == 0).nonzero()
        return [str(self.mdp.state_space[state]) for state in idle.tolist()]

    def _by_label(self, values: Any, policy: Any) -> tuple[Any, Any]:
        """Values and choices keyed by state; with a horizon, a list of those for each step."""
        if values.ndim == 2:
            steps = [self._by_label(*step) for step in zip(values, policy, strict=True)]
            return [step[0] for step in steps], [step[1] for step in steps]
        states = [str(state) for state in self.mdp.state_space]
        numbers, choices = map(_in_json, values.tolist()), map(self._named, policy.tolist())
        return dict(zip(states, numbers, strict=True)), dict(zip(states, choices, strict=True))

    def _named(self, choice: int | list[float]) -> Any:
        if isinstance(choice, int):
            return None if choice < 0 else self.mdp.action_space[choice]
        shares = zip(self.mdp.action_space, choice, strict=True)
        return {str(action): share for action, share in shares if share} or None


def supported(value: float, error: float) -> str:
    """The value, rounded at the last decimal place of which the error is at most a half.

    >>> [supported(*pair) for pair in [(2 / 3, 1e-4), (-1e-9, 1e-24), (1e-9, 1e-8), (1234.5, 9)]]
    ['0.667', '-1e-09', '0', '1200']
    """
    if error > 0 and math.isfinite(value):
        value = round(float(value), -math.ceil(math.log10(2 * error)))
    return f"{value + 0.0:.{_MOST_DIGITS}g}"


def _in_json(value: float) -> float | str:
    """JSON has no infinity, and `float` reads these names."""
    return value if math.isfinite(value) else str(value)


def _in_words(choice: Any) -> Any:
    if isinstance(choice, dict):
        return ", ".join(f"{action}: {share:.4g}" for action, share in choice.items())
    return "-" if choice is None else choice
