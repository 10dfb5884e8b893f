"""Other solvers. Each is set up outside the timing, and gives a call that returns state values."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from drqi.benchmarks import storm
from drqi.benchmarks.measuring import Peer
from drqi.benchmarks.workloads import Workload, solve
from drqi.core.arrays import Csr, Floats, Ints, entry_rows
from drqi.core.balls import TV
from drqi.core.mdp import MDP

# How often QuantEcon applies a policy's operator between improvements. Its default is 20.
_QUANTECON_STEPS = (1, 3, 5, 10, 20, 40, 80, 160)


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


def quantecon(settings: dict[str, dict[str, Any]], workload: Workload) -> Peer:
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

    def run(**options: Any) -> Any:
        # Its values are within epsilon / 2, unless it stops in silence at max_iter.
        return model.solve(epsilon=2 * workload.tol, max_iter=10_000, **options).v[: mdp.n_states]

    calls = {name: partial(run, **options) for name, options in settings.items()}
    return Peer(dict(calls), 2 * workload.tol if workload.ball is None else None)


def _steps(*choices: int) -> dict[str, dict[str, Any]]:
    return {f"k = {k}": {"method": "modified_policy_iteration", "k": k} for k in choices}


def sparse_solve(workload: Workload) -> Peer:
    """SuperLU on the equations of the optimal policy, which it is given for nothing."""
    mdp = workload.mdp
    rows = np.arange(mdp.n_states) * mdp.n_actions + np.maximum(solve(workload).actions, 0)
    system = sparse.csc_array(sparse.eye_array(mdp.n_states) - mdp.gamma * mdp.transitions[rows])
    run = partial(spsolve, _compact(system.T).T, (mdp.rewards * mdp.allowed).ravel()[rows])
    orders = ("COLAMD", "NATURAL")
    return Peer({f"{o} order": partial(run, permc_spec=o) for o in orders}, 2 * workload.tol)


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


def stacked_cvxpy(workload: Workload, values: Floats) -> Peer:
    """One sweep of the reference, which stacks all rows in one problem."""
    from drqi import reference

    sweep = partial(reference.bellman, workload.mdp, values, workload.ball)
    return Peer({"default": lambda: sweep().max(axis=1)}, 1e-8)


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

    return Peer({"default": run}, 1e-6)


# The module that each needs, and how to set it up.
SOLVERS: dict[str, tuple[str, Callable[[Workload], Peer]]] = {
    "quantecon": ("quantecon", partial(quantecon, _steps(20))),
    "quantecon-best": ("quantecon", partial(quantecon, _steps(*_QUANTECON_STEPS))),
    "quantecon-pi": ("quantecon", partial(quantecon, {"policy iteration": {"method": "pi"}})),
    "sparse-solve": ("scipy", sparse_solve),
    "storm": ("stormpy", storm.on_intervals),
}
