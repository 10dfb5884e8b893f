"""Whether a user's environment does what its table P says, found by stepping a copy of it.

This can refute the table but not prove it: a difference that the walk never meets goes unseen.
"""

import copy
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from drqi.core.arrays import Floats
from drqi.core.labels import plain

# For each state and action, the probability of each (next state, reward, terminated).
Laws: TypeAlias = dict[Hashable, dict[int, dict[tuple[int, float, bool], float]]]

_RESETS = 2_000
_STEPS_PER_PAIR, _FEWEST_STEPS, _MOST_STEPS = 200, 30_000, 200_000
# By Chernoff's bound, a true probability is refuted with a chance of about exp(-30) = 1e-13.
_SURPRISE = 30


def disagreement(env: Any, outcomes: Floats) -> str | None:
    """`outcomes` has rows of state, action, probability, next state, reward and ended."""
    laws: Laws = defaultdict(dict)
    for state, action, share, target, reward, ended in outcomes[outcomes[:, 2] > 0].tolist():
        law = laws[int(state)].setdefault(int(action), defaultdict(float))
        law[int(target), reward, bool(ended)] += share
    try:
        trial = copy.deepcopy(env)
        trial.render_mode = None
        trial.reset(seed=0)
        return _of_starts(trial) or _of_steps(trial, laws)
    except Exception as error:  # The user's code may raise anything.
        return f"a copy of it could not be stepped to check its table P ({error!r})"


def _of_starts(env: Any) -> str | None:
    starts = Counter(plain(env.reset()[0]) for _ in range(_RESETS))
    if misfit := _misfit(starts, dict(enumerate(env.initial_state_distrib))):
        return f"its reset gave state {misfit} in initial_state_distrib"
    return None


def _of_steps(env: Any, laws: Laws) -> str | None:
    counts: dict[tuple[Hashable, int], Counter[Hashable]] = defaultdict(Counter)
    # An action's wear grows with that of the state it leads to, so the walk seeks new ground.
    wear = {state: dict.fromkeys(actions, 0) for state, actions in laws.items()}
    steps = min(max(_STEPS_PER_PAIR * sum(map(len, wear.values())), _FEWEST_STEPS), _MOST_STEPS)
    state, episodes, left = None, 0, 0
    for _ in range(steps):
        if not left or state not in wear:
            # Short episodes get out of traps, and long ones show what changes with time.
            state, episodes, left = plain(env.reset()[0]), episodes + 1, 2 ** (4 + episodes % 9)
            continue
        action = min(wear[state], key=wear[state].__getitem__)
        observation, reward, ended, cut, _ = env.step(env.action_space.dtype.type(action))
        seen = _as_listed((plain(observation), float(reward), bool(ended)), laws[state][action])
        counts[state, action][seen] += 1
        left = 0 if ended or cut else left - 1
        ahead = min(wear[seen[0]].values()) if left and seen[0] in wear else 0
        wear[state][action] = max(wear[state][action], ahead) + 1
        state = seen[0]
    for (state, action), found in counts.items():
        if misfit := _misfit(found, laws[state][action]):
            step = f"its step for state {state} and action {action}"
            return f"{step} gave (next state, reward, terminated) = {misfit} in its table P"
    return None


def _as_listed(seen: tuple[Any, float, bool], law: Mapping[Any, float]) -> tuple[Any, float, bool]:
    """The table's own entry if only the rounding of the reward differs."""
    if seen not in law:
        for target, reward, ended in law:
            if (target, ended) == (seen[0], seen[2]) and math.isclose(
                reward, seen[1], rel_tol=1e-6
            ):
                return target, reward, ended
    return seen


def _misfit(counts: Counter[Hashable], law: Mapping[Any, float]) -> str | None:
    """An outcome whose count refutes its probability, in words."""
    n = counts.total()
    for outcome in {**counts, **law}:
        share, frequency = min(float(law.get(outcome, 0)), 1), counts[outcome] / n
        divergence = np.sum(special.rel_entr([frequency, 1 - frequency], [share, 1 - share]))
        if n * divergence > _SURPRISE:
            return (
                f"{outcome} in {counts[outcome]:,} of {n:,} tries, against a chance of {share:.3g}"
            )
    return None
