"""The public solving functions. They check arguments and call a back end."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import ArrayLike

from drqi.core import accuracy, arrays, lowering, policy as policies
from drqi.core.arrays import Floats, Ints, Matrix
from drqi.core.axes import axes_of, check_order
from drqi.core.balls import Ball
from drqi.core.errors import InputError, NotFiniteError
from drqi.core.extremum import Extremum, extremum
from drqi.core.mdp import MDP
from drqi.core.objectives import Objective, lowered
from drqi.core.problem import Backend, Problem
from drqi.core.rectangular import SRectangular
from drqi.core.solution import Solution, start_mean

MAX_HORIZON = 1_000_000
MAX_ACTION_VALUES = 200_000_000


class Planner:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def worst_case(self, p: Matrix, v: ArrayLike, ball: Ball) -> Extremum:
        """The least expectation of `v` over the ball around `p`.

        p: one distribution or many along the last axis, dense or sparse. v: one value per state.

        >>> import drqi
        >>> round(drqi.worst_case([0.5, 0.5], [0, 1], drqi.TV(0.2)).value, 12)
        0.3
        """
        return extremum(self._backend.inner, p, v, ball)

    def best_case(self, p: Matrix, v: ArrayLike, ball: Ball) -> Extremum:
        """The greatest expectation of `v` over the ball around `p`. See `worst_case`."""
        return extremum(self._backend.inner, p, v, ball, sign=-1)

    def bellman(
        self, mdp: MDP, values: ArrayLike, ball: Ball | SRectangular | None = None
    ) -> Floats:
        """One robust Bellman step: (S, A) action values from S state values.

        Actions that are not allowed get -inf. With an `SRectangular` set, nature brings the best
        actions down to one level, which is the state's new value, and leaves the others alone.
        """
        if not isinstance(mdp, MDP):
            raise InputError(f"mdp must be a drqi.MDP, not {type(mdp).__name__}")
        check_order(axes_of(values=values), mdp.state_space)
        v = arrays.check_size(arrays.floats(values, "values"), "values")
        if v.shape != (mdp.n_states,):
            raise InputError(f"values must have shape ({mdp.n_states},), not {v.shape}")
        return self._backend.bellman(lowered(mdp, ball, is_bounded=True).problem, v)

    def solve(
        self,
        mdp: MDP | Sequence[MDP],
        ball: Ball | SRectangular | None = None,
        *,
        tol: float | None = None,
        rtol: float | None = None,
        horizon: int | None = None,
        final_values: ArrayLike | None = None,
        objective: Objective | None = None,
        nature: Literal["worst", "best"] = "worst",
    ) -> Solution:
        """The optimal values and policy when nature picks the worst row of each ball.

        Without a ball the problem is the ordinary one. A sequence of models is a finite horizon
        with one model per step.

        Args:
            mdp: The model.
            ball: The set of rows from which nature picks, for each pair or `SRectangular`. A
                model that states only intervals takes those by default.
            tol: The error that any value may have. The default is 1e-8, less if all values are
                below 1, or as near to that as rounding permits, which `error_bound` then shows.
            rtol: The error that a value may have as a share of itself. With `tol` too, each value
                must meet one of the two.
            horizon: The number of steps.
            final_values: What each state is worth after the last step; 0 by default.
            objective: `Reach` or `RewardUntil`, in place of the discounted reward.
            nature: "worst" works against the agent, and "best" with it.

        Raises:
            SolverError: `tol` or `rtol` cannot be proved.

        >>> import drqi
        >>> drqi.solve(drqi.MDP([[[1.0]]], [[1.0]], gamma=0.9)).values.round(6)
        array([10.])
        """
        return self._run(mdp, None, ball, tol, rtol, horizon, final_values, objective, nature)

    def evaluate(
        self,
        mdp: MDP | Sequence[MDP],
        policy: Any,
        ball: Ball | SRectangular | None = None,
        *,
        tol: float | None = None,
        rtol: float | None = None,
        horizon: int | None = None,
        final_values: ArrayLike | None = None,
        objective: Objective | None = None,
        nature: Literal["worst", "best"] = "worst",
    ) -> Solution:
        """The values of a given policy; otherwise like `solve`.

        policy: S action indices, (S, A) probabilities, or a mapping by label such as a fit's
        policy. With a horizon, also one of these per step.
        """
        if policy is None:
            raise InputError("evaluate needs a policy")
        return self._run(mdp, policy, ball, tol, rtol, horizon, final_values, objective, nature)

    def _run(
        self,
        mdp: MDP | Sequence[MDP],
        policy: Any,
        ball: Ball | SRectangular | None,
        tol: float | None,
        rtol: float | None,
        horizon: int | None,
        final_values: ArrayLike | None,
        objective: Objective | None,
        nature: str,
    ) -> Solution:
        accuracy.check_options(tol, rtol)
        models, horizon = _stages(mdp, horizon)
        first, is_bounded = models[0], horizon is not None
        check_order(axes_of(final_values=final_values), first.state_space)
        by_model = {
            m: lowered(m, ball, objective, nature, is_bounded) for m in dict.fromkeys(models)
        }
        problems = [by_model[model].problem for model in models]
        notes = {
            n: 0 for m, low in by_model.items() for n in lowering.assumptions_of(m, low.problem)
        }
        weights = None if policy is None else _weights(policy, models, problems, horizon)
        if weights is None and nature == "best":
            # An ally gives a state's whole budget to the action that gains the most from it.
            alone = {m: replace(low.problem, budgets=None) for m, low in by_model.items()}
            problems = [alone[model] for model in models]
        _, sign, limits = by_model[first]
        final = _final(final_values, problems, sign, is_bounded)
        if horizon is None:
            try:
                point = self._backend.fixed_point(problems[0], weights, tol, rtol)
            except NotFiniteError as endless:
                label = first.state_space[cast(int, endless.state)]
                raise NotFiniteError(label, endless.trend) from None
            values, actions, errors = point.values, point.actions, point.errors
            error, sweeps = point.error_bound, point.sweeps
            q, mixed = partial(self._backend.bellman, problems[0], values), point.policy
            q = q if point.q is None else partial(np.asarray, point.q)
        else:
            run = self._backend.backward(problems, weights, final, by_state=rtol is not None)
            values, errors, error, sweeps = run.values, run.errors, run.error_bound, horizon
            accuracy.require(values, error if errors is None else errors, tol, rtol)
            ranking = run.q if weights is None else weights
            actions = np.where(np.isfinite(run.q).any(axis=-1), ranking.argmax(axis=-1), -1)
            q, mixed = partial(np.asarray, run.q), run.policy
        if weights is not None and ((weights > 0) & (weights < 1)).any():
            mixed = weights
        shown: Ints | Floats = actions if mixed is None else mixed
        if isinstance(ball, SRectangular) and mixed is None:
            shown = policies.one_hot(actions, first.n_actions)
        values = np.clip(values if sign > 0 else 0.0 - values, *limits)
        errors = np.broadcast_to(error, values.shape) if errors is None else errors
        start_value = start_mean(first, values if horizon is None else values[0])
        q = q if sign > 0 else partial(_negative, q)
        return Solution(values, shown, start_value, error, sweeps, tuple(notes), errors, q)


def _negative(q: Callable[[], Floats]) -> Floats:
    return 0.0 - q()


def _final(
    given: ArrayLike | None, problems: list[Problem], sign: int, is_bounded: bool
) -> Floats | None:
    last = problems[-1]
    if given is None:
        return last.terminal_values
    if not is_bounded or last.terminal_values is not None:
        raise InputError("final_values needs a horizon, and does not go with Reach")
    final = arrays.check_size(arrays.floats(given, "final_values"), "final_values")
    if final.shape != (last.n_states,):
        raise InputError(f"final_values must have shape ({last.n_states},), not {final.shape}")
    if final[~last.acting].any():
        raise InputError(
            "final_values must be 0 in a state without actions, which is worth 0 at every step. "
            "To let play wait there until the end, give it an action that stays"
        )
    return sign * final


def _stages(mdp: MDP | Sequence[MDP], horizon: int | None) -> tuple[list[MDP], int | None]:
    if isinstance(mdp, MDP):
        return [mdp] * (1 if horizon is None else _steps(mdp, horizon)), horizon
    if not isinstance(mdp, Sequence) or not mdp or not all(isinstance(m, MDP) for m in mdp):
        raise InputError("mdp must be a drqi.MDP, or a sequence with one for each step")
    if len({(tuple(m.state_space), tuple(m.action_space)) for m in dict.fromkeys(mdp)}) > 1:
        raise InputError("the models of all steps must have the same states and actions")
    if horizon not in (None, len(mdp)):
        raise InputError(f"{len(mdp)} models were given for a horizon of {horizon}")
    return list(mdp), _steps(mdp[0], len(mdp))


def _steps(mdp: MDP, horizon: int) -> int:
    steps = arrays.whole_number(horizon, "horizon")
    most = min(MAX_HORIZON, MAX_ACTION_VALUES // mdp.allowed.size)
    if steps > most:
        raise InputError(
            f"the result holds every step's action values, so this model's horizon can be at most "
            f"{most:,}, not {steps:,}. Leave the horizon out for an unlimited one"
        )
    return steps


def _weights(
    policy: Any, models: list[MDP], problems: list[Problem], horizon: int | None
) -> Floats:
    first = models[0]
    given = policies.probabilities(policy, first.state_space, first.action_space, horizon)
    steps = given.reshape(len(models), first.n_states, first.n_actions)
    for weights, model, problem in zip(steps, models, problems, strict=True):
        policies.check_allowed(weights, problem.allowed, model.name_row)
    return (steps * np.stack([problem.allowed for problem in problems])).reshape(given.shape)
