"""The errors that drqi raises on purpose."""

from collections.abc import Callable, Collection


class InputError(ValueError):
    """The input is malformed, contradictory or past a stated limit."""


class SolverError(RuntimeError):
    """The requested accuracy could not be proved, so no number is returned."""


class NotFiniteError(InputError):
    """A total reward is not finite.

    A back end gives the state's index; a caller that knows its label raises anew with that.
    """

    def __init__(self, state: object, trend: str) -> None:
        super().__init__(state, trend)
        self.state, self.trend = state, trend

    def __str__(self) -> str:
        return (
            f"with gamma = 1 the value of state {self.state!r} is not finite: its total reward "
            f"{self.trend} without limit; pass a discount or a horizon. If play is meant to reach "
            "a target, drqi.RewardUntil (--until) gives an infinite value where it cannot"
        )


def choose(
    value: object, name: str, choices: Collection[object], spell: Callable[[object], str] = str
) -> None:
    """Refuse a value that is none of the choices. None may be one, but is not listed."""
    if not isinstance(value, str | bool | None) or value not in choices:
        listed = ", ".join(spell(choice) for choice in choices if choice is not None)
        raise InputError(f"{name} must be one of {listed}, not {value!r}")
