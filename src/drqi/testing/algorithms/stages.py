"""What both algorithms share: their stages, and experiments that tell which one differs."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from drqi.core.arrays import Floats
from drqi.core.errors import InputError
from drqi.testing.diagnosis.explainer import Change, Changes, Explainer
from drqi.testing.inputs.runs import Run
from drqi.testing.outcomes import Fault, Outcome, Probe

COUNTS, CENTRE, RADIUS, INNER = "counts", "centre", "radius", "inner problem"
START, SWEEPS = "start values", "number of sweeps"
_STAGE_OF_SLOT = {"counts": COUNTS, "centre": CENTRE, "radius": RADIUS, "unseen radius": RADIUS}
_STAGE_OF_SLOT |= {"start": START, "steps": SWEEPS, "sweep": SWEEPS}
_N_REWARDS = 15
_IDENTIFIABLE = 4  # With fewer states, some centre and radius fit almost any inner problem.

REPEATS = "repeated rows count once, as with C[s, a, t] += 1 in place of np.add.at"
ONE_MORE = "runs one sweep too many, or starts from the rewards"
ONE_FEWER = "runs one sweep too few"


def _counting(text: str, edit: Callable[[Any], Any]) -> Change:
    def apply(recipe: Any) -> Any:
        return replace(recipe, run=recipe.run.but(counts=edit(recipe.run.counts)))

    return Change("counts", text, apply)


COUNT_CHANGES = [
    _counting(REPEATS, lambda counts: np.minimum(counts, 1)),
    _counting("every count starts at 1", lambda counts: counts + 1),
    _counting("state and next state are exchanged", lambda counts: counts.transpose(2, 1, 0)),
    _counting("the actions of a state are pooled", lambda n: n.sum(axis=1, keepdims=True) + 0 * n),
]


def ruled_radii(rule: Callable[..., Any], shape: tuple[int, ...], *arguments: Any) -> Floats:
    """The radii by a user's rule, which gets copies of the arrays."""
    copies = [part.copy() if isinstance(part, np.ndarray) else part for part in arguments]
    try:
        with np.errstate(all="ignore"):
            radii = np.broadcast_to(np.asarray(rule(*copies), dtype=np.float64), shape)
    except Exception as error:
        raise InputError(f"the rule for the radius must give shape {shape}: {error!r}") from error
    if not (radii >= 0).all():
        raise InputError(f"the rule for the radius gave {radii.min()}; are some counts 0?")
    return np.minimum(radii, 1e300)


class Algorithm(Explainer[Run]):
    """One ambiguity set belongs to each pair, or to each feature."""

    @abstractmethod
    def sets(self, run: Run) -> tuple[Floats, Floats]:
        """The centres and radii."""

    @abstractmethod
    def inner(self, centre: Floats, radius: float, values: Floats) -> float: ...

    def traits(self, given: Run) -> Mapping[str, object]:
        visits, (n_states, n_actions) = given.visits, given.visits.shape
        seen = visits[visits > 0]
        return {
            "a pair never seen": seen.size < visits.size,
            "a pair with fewer than 10 rows": seen.min() < 10,
            "a pair with fewer than 100 rows": seen.min() < 100,
            "a next state never seen after some pair": (given.counts[visits > 0] == 0).any(),
            "S above 2 log(2 S A / delta)": n_states > 2 * np.log(2 * visits.size / given.delta),
            "more than 2 states": n_states > 2,
            "several actions": n_actions > 1,
            "a delta below 0.01": given.delta < 0.01,
        } | {f"more than {k} sweeps": given.iterations > k for k in (2, 5, 20)}

    def size(self, given: Run) -> int:
        return given.visits.size * given.iterations

    def stage(self, changes: Changes) -> str:
        return " and ".join(dict.fromkeys(_STAGE_OF_SLOT.get(c.slot, INNER) for c in changes))

    def locate(
        self, failing: Sequence[Probe[Run]], ask: Callable[[Run], Outcome]
    ) -> tuple[str, str] | None:
        worst = max(failing, key=lambda p: (p.given.n_states >= _IDENTIFIABLE, p.outcome.error))
        noise = worst.outcome.allowance * worst.outcome.scale

        def q_for(run: Run) -> Floats:
            got = ask(run).got
            if got is None:
                raise Fault("malformed", "an experiment got no Q")
            return got

        experiments = _Experiments(self, q_for, worst.given, noise)
        try:
            return experiments.first_sweep() or experiments.counting() or experiments.second_sweep()
        except Fault:
            return None


@dataclass(frozen=True)
class _Experiments:
    """Further calls on the log of one failure. Answers that differ by `noise` count as equal."""

    algorithm: Algorithm
    ask: Callable[[Run], Floats]
    run: Run
    noise: float

    def first_sweep(self) -> tuple[str, str] | None:
        """It must give the rewards, whatever the sets are."""
        run = self.run.but(iterations=1)
        if np.abs(self.ask(run) - run.rewards).max() <= self.noise:
            return None
        if np.abs(self.ask(run.but(weights=0 * run.weights))).max() > self.noise:
            return START, "with rewards of 0, Q is not 0 after one sweep"
        return SWEEPS, "with iterations=1, Q is not the rewards"

    def counting(self) -> tuple[str, str] | None:
        """The order of the rows must not matter, and how often each occurs must."""
        run, got = self.run, self.ask(self.run)
        for seed in range(run.seed + 1, run.seed + 4):
            if np.abs(self.ask(run.but(seed=seed)) - got).max() > self.noise / 10:
                return COUNTS, "Q depends on the order of the rows, so some are lost or overwritten"
        # Every row that occurs still does, and every pair keeps its total.
        once = np.minimum(run.counts, 1)
        first = np.arange(run.n_states) == once.argmax(axis=2)[..., None]
        other = run.but(counts=once + first * (run.counts - once).sum(axis=2, keepdims=True))
        change = self.algorithm.predict((), other, got) - self.algorithm.predict((), run, got)
        is_deaf = np.abs(self.ask(other) - got).max() <= self.noise / 10
        if is_deaf and np.abs(change).max() > 10 * self.noise:
            return COUNTS, f"Q depends on which rows occur but not on how often: {REPEATS}"
        return None

    def second_sweep(self) -> tuple[str, str] | None:
        """Fit the set that differs most to the answers for many rewards: its radius, then both."""
        run, (centres, radii) = self.run, self.algorithm.sets(self.run)
        choices = [run.weights, *np.random.default_rng(0).random((_N_REWARDS, *run.weights.shape))]
        values = [run.but(weights=weights).rewards.max(axis=1) for weights in choices]
        answers = np.array([self._inner_answers(weights) for weights in choices])

        def misfit(index: int, centre: Floats, radius: float) -> Floats:
            means = [self.algorithm.inner(centre, radius, v) for v in values]
            return np.asarray(means - answers[:, index])

        errors = [np.abs(misfit(i, centres[i], radii[i])).max() for i in range(len(radii))]
        at = int(np.argmax(errors))
        if errors[at] <= self.noise / run.iterations:
            later = f"one and two sweeps give the right Q, but {run.iterations} do not"
            return (SWEEPS, later) if run.iterations > 2 else None
        centre, radius, close = centres[at], radii[at], max(errors[at] / 200, self.noise / 20)
        whose = f"a pair with {run.visits.flat[at]} rows" if run.features is None else "one feature"
        tried = f"for {whose}, the answers to {len(choices)} different rewards fit"
        found = _solved(lambda x: misfit(at, centre, x[0]), [[radius], [radius / 4], [0.01]], close)
        if found is not None:
            return RADIUS, f"{tried} a radius of {found[0]:.3g} in place of {radius:.3g}"
        if np.abs(self._inner_answers(np.ones(run.weights.shape)) - 1).max() > 10 * self.noise:
            return f"{CENTRE} or {INNER}", "a constant V does not come back as that constant"
        if run.n_states < _IDENTIFIABLE:
            return None

        def centre_of(x: Floats) -> Floats:
            return x[1:] / x[1:].sum() if run.features is None else x[1:]

        starts = [[radius / part, *(centre.clip(0) + 0.01)] for part in (1, 4)]
        found = _solved(lambda x: misfit(at, centre_of(x), x[0]), starts, close)
        if found is None:
            return INNER, f"{tried} this ball for no centre and radius that a search found"
        theirs, right = centre_of(found).round(3).tolist(), centre.round(3).tolist()
        return CENTRE, f"{tried} the centre {theirs} in place of {right}"

    def _inner_answers(self, weights: Floats) -> Floats:
        """What the code finds in each set in its second sweep."""
        run = self.run.but(weights=weights, iterations=2)
        later = (self.ask(run) - run.rewards).ravel() / run.gamma
        if run.features is None:
            return later
        return np.asarray(np.linalg.lstsq(run.features.reshape(len(later), -1), later)[0])


def _solved(
    misfit: Callable[[Floats], Floats], starts: list[list[float]], close: float
) -> Floats | None:
    """Positive parameters that leave no misfit above `close`."""
    for start in starts:
        fit = least_squares(misfit, start, bounds=(0, np.inf), max_nfev=30)
        if np.abs(fit.fun).max() <= close:
            return np.asarray(fit.x)
    return None
