"""Other solvers. Each is set up outside the timing, and gives a call that returns state values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from drqi.benchmarks.workloads import Workload
from drqi.core.arrays import Csr, Floats, Ints, entry_rows
from drqi.core.balls import TV, Interval
from drqi.core.mdp import MDP


@dataclass(frozen=True)
class Peer:
    """`tolerance` is how far its answer may be from ours; None if it solves another problem."""

    run: Callable[[], Floats]
    tolerance: float | None


def mat_vec(mdp: MDP) -> Callable[[], object]:
    """One product of the transition matrix with a vector: the floor for a sweep."""
    table, vector = mdp.table, np.linspace(0, 1, mdp.n_states)
    parts = (table.weights, table.columns, table.indptr)
    matrix = _compact(sparse.csr_array(parts, shape=(table.n_rows, table.width)))
    return lambda: matrix @ vector


def _compact(matrix: Csr) -> Csr:
    """With 32-bit indices, on which SciPy is quickest."""
    parts = (matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32))
    return sparse.csr_array(parts, shape=matrix.shape)


def quantecon(method: str, workload: Workload) -> Peer:
    """DiscreteDP, which solves the problem without the ball."""
    from quantecon.markov import DiscreteDP

    mdp = workload.mdp
    matrix, rewards, usable = mdp.transitions, mdp.rewards.ravel(), np.flatnonzero(mdp.allowed)
    # A needless absorbing state would spoil its stopping rule, which uses the span.
    if mdp.table.ends is not None or not mdp.allowed.all():
        matrix, rewards, usable = _with_absorbing_state(mdp)
    is_dense = 2 * matrix.nnz > matrix.shape[0] * matrix.shape[1]
    rows = matrix.toarray() if is_dense else _compact(matrix)
    model = DiscreteDP(rewards, rows, mdp.gamma, *np.divmod(usable, mdp.n_actions))
    # Its values are within epsilon / 2, unless it stops in silence at max_iter.
    options = {"method": method, "epsilon": 2 * workload.tol, "max_iter": 10_000}
    tolerance = 2 * workload.tol if workload.ball is None else None
    return Peer(lambda: model.solve(**options).v[: mdp.n_states], tolerance)


def _with_absorbing_state(mdp: MDP) -> tuple[Csr, Floats, Ints]:
    """The rows in use and their rewards, with one more state, where endings lead."""
    table, extra = mdp.table, mdp.n_states
    columns = table.columns if table.ends is None else np.where(table.ends, extra, table.columns)
    idle = np.flatnonzero(np.append(~mdp.allowed.any(axis=1), True)) * mdp.n_actions
    rows = np.concatenate((entry_rows(table.indptr), idle))
    columns = np.concatenate((columns, np.full(len(idle), extra)))
    matrix: Csr = sparse.csr_array((np.append(table.weights, np.ones(len(idle))), (rows, columns)))
    matrix.eliminate_zeros()
    usable = np.flatnonzero(np.diff(matrix.indptr))
    return matrix[usable], np.append(mdp.rewards * mdp.allowed, 0)[usable], usable


def storm(workload: Workload) -> Peer:
    """Storm's robust value iteration, for an interval model without endings."""
    import stormpy

    model, query = _storm_model(workload), stormpy.parse_property('Rmax=? [F "done"]')
    environment = stormpy.Environment()
    settings = environment.solver().min_max()
    settings.method = stormpy.environments.MinMaxMethod.VALUE_ITERATION
    # It stops once a sweep moves little; this step leaves it within tol of the fixed point.
    settings.precision = stormpy.Rational(workload.tol * (1 - workload.mdp.gamma))
    settings.relative_termination_criterion = False
    options = {
        "uncertainty_resolution_mode": stormpy.UncertaintyResolutionMode.ROBUST,
        "environment": environment,
    }

    def run() -> Floats:
        result = stormpy.model_checking(model, query, **options)
        return np.array(result.get_finite_value_vector()[:-1])

    return Peer(run, 2 * workload.tol)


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


def stacked_cvxpy(workload: Workload, values: Floats) -> Peer:
    """One sweep of the reference, which stacks all rows in one problem."""
    from drqi import reference

    return Peer(lambda: reference.bellman(workload.mdp, values, workload.ball).max(axis=1), 1e-8)


def cvxpy_per_pair(workload: Workload, values: Floats) -> Peer:
    """One total-variation sweep with a new problem for each pair, on CVXPY's default solver."""
    import cvxpy as cp

    assert isinstance(workload.ball, TV)
    mdp, radius = workload.mdp, float(workload.ball.radius)
    centres = mdp.transitions.toarray()

    def worst(centre: Floats) -> float:
        p = cp.Variable(len(centre), nonneg=True)
        inside = [cp.sum(p) == 1, cp.norm1(p - centre) <= 2 * radius]
        return float(cp.Problem(cp.Minimize(values @ p), inside).solve())

    def run() -> Floats:
        later = np.reshape([worst(centre) for centre in centres], mdp.rewards.shape)
        return np.asarray((mdp.rewards + mdp.gamma * later).max(axis=1))

    return Peer(run, 1e-6)


# The module that each needs, and how to set it up.
SOLVERS: dict[str, tuple[str, Callable[[Workload], Peer]]] = {
    "quantecon": ("quantecon", partial(quantecon, "modified_policy_iteration")),
    "quantecon-pi": ("quantecon", partial(quantecon, "policy_iteration")),
    "storm": ("stormpy", storm),
}
