"""The model checker Storm as a peer, through stormpy."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from drqi.benchmarks.measuring import Peer
from drqi.benchmarks.workloads import Workload
from drqi.core.arrays import Floats, entry_rows
from drqi.core.balls import Interval

# Each is a method, and the share of the tolerance that it gets as its precision. Those that are not
# sound stop when a sweep moves little, which can be far from the answer, so they are tried at
# several precisions. Storm's other methods were slower on the QVBS models, or did not finish.
_SOUND = (("TOPOLOGICAL", 1.0), ("OPTIMISTIC_VALUE_ITERATION", 1.0))
_UNSOUND = tuple(
    (method, share) for method in ("TOPOLOGICAL", "VALUE_ITERATION") for share in (1, 0.1, 0.01)
)


def read(path: Path) -> Any:
    """The model in an uncompressed DRN file without intervals."""
    import stormpy

    return stormpy.build_model_from_drn(str(path))


def on_query(model: Any, formula: str, answer: float, rtol: float, *, only_sound: bool) -> Peer:
    """The value at the start, which spares Storm the states that cannot affect it.

    A setting counts if its value is within `rtol` of the published `answer`.
    """
    import stormpy

    query, start = stormpy.parse_property(formula), model.initial_states[0]

    def run(environment: Any) -> float:
        options = {"only_initial_states": True, "environment": environment}
        return float(stormpy.model_checking(model, query, **options).get_value(start))

    settings: dict[str, Callable[[], Any]] = {}
    for is_sound, choices in ((True, _SOUND), (False, () if only_sound else _UNSOUND)):
        for method, share in choices:
            environment = _environment(method, share * rtol)
            environment.solver().force_soundness = is_sound
            name = f"{'sound ' if is_sound else ''}{method.lower().replace('_', ' ')}"
            settings[f"{name}, {share * rtol:.0e}"] = partial(run, environment)
    return Peer(settings, rtol, lambda theirs, _: abs(theirs - answer) / (abs(answer) or 1))


def _environment(method: str, precision: float) -> Any:
    import stormpy

    environment = stormpy.Environment()
    settings = environment.solver().min_max()
    settings.method = getattr(stormpy.environments.MinMaxMethod, method)
    settings.precision = stormpy.Rational(precision)
    return environment


def on_intervals(workload: Workload) -> Peer:
    """Storm's robust value iteration, for a discounted interval model without endings."""
    import stormpy

    model, query = _storm_model(workload), stormpy.parse_property('Rmax=? [F "done"]')
    # It stops once a sweep moves little; this step leaves it within tol of the fixed point.
    environment = _environment("VALUE_ITERATION", workload.tol * (1 - workload.mdp.gamma))
    environment.solver().min_max().relative_termination_criterion = False
    options = {
        "uncertainty_resolution_mode": stormpy.UncertaintyResolutionMode.ROBUST,
        "environment": environment,
    }

    def run() -> Floats:
        result = stormpy.model_checking(model, query, **options)
        return np.array(result.get_finite_value_vector()[:-1])

    return Peer({"value iteration": run}, 2 * workload.tol)


def _storm_model(workload: Workload) -> Any:
    """Storm does not discount interval models, so each step ends with probability 1 - gamma."""
    from stormpy import Interval as Range, datastructures, models

    assert isinstance(workload.ball, Interval)
    mdp, done = workload.mdp, sparse.csr_array(np.ones((1, 1)))
    ending = sparse.csr_array(np.full((mdp.table.n_rows, 1), 1 - mdp.gamma))
    lower, upper = (
        sparse.block_array([[mdp.gamma * bound, ending], [None, done]], format="csr")
        for bound in (workload.ball.lower, workload.ball.upper)
    )
    rows = entry_rows(upper.indptr)
    builder = datastructures.SparseMatrixBuilder[Range](
        force_dimensions=False, has_custom_row_grouping=True
    )
    entries = list(map(Range, lower[rows, upper.indices].tolist(), upper.data.tolist()))
    groups = list(range(0, upper.shape[0], mdp.n_actions))
    builder.add_next_values(rows.tolist(), upper.indices.tolist(), entries, groups)
    labels = models.StateLabeling(mdp.n_states + 1)
    for label, state in (("init", 0), ("done", mdp.n_states)):
        labels.add_label(label)
        labels.add_label_to_state(label, state)
    paid = [Range(reward, reward) for reward in np.append(mdp.rewards, 0).tolist()]
    rewards = {"": models.SparseRewardModel[Range](optional_state_action_reward_vector=paid)}
    parts = models.SparseModelComponents[Range](builder.build(), labels, rewards)
    return models.SparseMdp[Range](parts)
