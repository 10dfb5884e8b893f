"""One run of a learning curve: draw a log, learn from it with each method, and measure the loss."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from drqi.core.arrays import Floats, Ints
from drqi.core.errors import InputError
from drqi.core.linear import LinearMDP
from drqi.core.log import Log
from drqi.core.policy import labelled
from drqi.learn.certify import certify
from drqi.learn.fit import fit
from drqi.learn.methods import OPTIONS
from drqi.learn.results import Fit
from drqi.proofs_checks import learners
from drqi.proofs_checks.learners import Method
from drqi.proofs_checks.truth import Truth
from drqi.simulate import counts
from drqi.simulate.draws import multinomial
from drqi.simulate.sampling import sample
from drqi.simulate.sound import SoundLog

MODES = ("independent", "trajectories", "generative")
Measure: TypeAlias = Callable[[Floats, Fit | None], float | None]


class Learned(NamedTuple):
    """`policy` is probabilities. A learner of the user's own has no `fit`."""

    policy: Floats
    lower_bound: float | None
    fit: Fit | None


@dataclass(frozen=True, eq=False)
class Study:
    """All that a run depends on, besides its size and its seed.

    shares: the law of the pairs, or for trajectories the behaviour policy.
    """

    truth: Truth
    shares: Floats
    mode: str = "independent"
    methods: Mapping[str, Method] = field(default_factory=dict)
    delta: float = 0.05
    iterations: int | None = None
    known_rewards: bool = True
    rows: bool = False
    certified: bool = True
    measures: Mapping[str, Measure] = field(default_factory=dict)

    def __call__(self, size: int, seed: int) -> list[list[Any]]:
        """For each method: its label, the loss, the lower bound, and the other measures."""
        log, rows = self.draw(size, seed)
        points = []
        for label, method in self.methods.items():
            try:
                policy, lower_bound, result = self.learn(method, log, seed, rows)
            except InputError as error:
                raise InputError(f"method {label!r}, at N = {size:,}: {error}") from error
            more = [measure(policy, result) for measure in self.measures.values()]
            numbers = [self.truth.loss(policy), lower_bound, *more]
            points.append([label, *(None if n is None or n != n else float(n) for n in numbers)])
        return points

    @property
    def least_size(self) -> int:
        """A whole episode, or for a generative model one draw of each pair at each step."""
        steps = self.truth.horizon or 1
        if self.mode == "generative":
            return steps * int(self.truth.model.allowed.sum())
        return steps if self.mode == "trajectories" else 1

    def draw(self, size: int, seed: int) -> tuple[Log, Callable[[], Log]]:
        """The log, and a function that gives its single rows."""
        truth, rng = self.truth, np.random.default_rng([size, seed])
        if self.mode != "trajectories":
            model = truth.model if truth.horizon is None else truth.tabular
            table = counts.of_visits(model, self._visits(size, rng), rng)
        elif truth.horizon is not None:
            table = counts.of_episodes(truth.tabular, self.shares, size // truth.horizon, rng)
        else:
            walk_seed = int(rng.integers(2**63))
            walked = SoundLog.of(sample(truth.tabular, size, policy=self.shares, seed=walk_seed))
            return walked, lambda: walked
        rows = cache(lambda: table.rows(rng))
        return rows() if self.rows else table.log(), rows

    def learn(
        self, method: Method, log: Log, seed: int, rows: Callable[[], Log] | None = None
    ) -> Learned:
        model, horizon = self.truth.model, self.truth.horizon
        # A certificate is for the nominal value, so it says nothing of a robust loss.
        is_certified = self.certified and self.truth.sigma is None
        if callable(method):
            answer = learners.learn(method, log, rows or (lambda: log), model.gamma, self.delta)
            policy = learners.probabilities(model, answer, horizon)
            bound = self._certified(log, policy, seed) if is_certified else None
            return Learned(policy, bound, None)
        result = fit(log, **{"seed": seed, **self._told(method["method"]), **method})
        policy = learners.probabilities(model, result.policy, horizon)
        return Learned(policy, result.lower_bound if is_certified else None, result)

    def _certified(self, log: Log, policy: Floats, seed: int) -> float | None:
        """The learner saw the whole log, so the bound pays for every policy."""
        model = self.truth.model
        if model.gamma == 1 and self.truth.horizon is None:  # Nothing limits the returns.
            return None
        steps = policy.reshape(-1, *model.allowed.shape)
        rules = [labelled(step, model.state_space, model.action_space) for step in steps]
        given = rules if self.truth.horizon else rules[0]
        return certify(log, given, learned_here=True, seed=seed, **self._declared).lower_bound

    def _visits(self, size: int, rng: np.random.Generator) -> Ints:
        steps = self.truth.horizon or 1
        if self.mode == "generative":
            visits = np.tile(self.truth.model.allowed.ravel() * (size // self.least_size), steps)
        else:
            visits = multinomial(size, np.tile(self.shares.ravel(), steps), rng)
        return visits if self.truth.horizon is None else visits.reshape(steps, -1)

    @cached_property
    def _declared(self) -> dict[str, Any]:
        """All that the paper takes as known."""
        model = self.truth.model
        return {
            "gamma": model.gamma,
            "horizon": self.truth.horizon,
            "delta": self.delta,
            "reward_range": self.truth.reward_range,
            "sampling": "adaptive" if self.mode == "trajectories" else "independent",
            "start": model.start,
            "allowed": model.allowed,
            "rewards": model.rewards if self.known_rewards else None,
        }

    def _told(self, method: Any) -> dict[str, Any]:
        """The declarations, and those options of the method that the model settles."""
        own, model = list(OPTIONS[method]) if isinstance(method, str) else [], self.truth.model
        told = {**self._declared, "iterations": self.iterations}
        if "sigma" in own:
            told["sigma"] = self.truth.sigma
        if "features" in own and isinstance(model, LinearMDP):
            theta = model.theta if self.known_rewards else None
            told |= {"features": model.features, "theta": theta, "rewards": None}
        return told
