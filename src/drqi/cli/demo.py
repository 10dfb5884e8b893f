"""`drqi demo`."""

import timeit
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from drqi.cli.output import complain, down, print_table, say

if TYPE_CHECKING:
    from drqi.core.arrays import Floats
    from drqi.core.mdp import MDP

_WORLD = "FrozenLake-v1"
_GAMMA = 0.99
_ARROWS = "<v>^"
_TIMED_RADIUS = 0.1


def command(
    rows: Annotated[int, Option("--rows", "-n", help="The size of the log.")] = 1_000_000,
    seed: Annotated[int, Option(help="Seeds the log.")] = 0,
) -> None:
    """Learn FrozenLake from a log with each ball, and check the bounds against the truth."""
    import drqi
    from drqi.core.balls import BALLS
    from drqi.learn.methods import METHODS
    from drqi.simulate.worlds import paper_behaviour

    mdp = drqi.from_gymnasium(_WORLD, gamma=_GAMMA)
    best = drqi.solve(mdp)
    log = drqi.sample(mdp, rows, policy=paper_behaviour(mdp, best.policy), seed=seed)
    table, fits = [], {}
    for name in (name for name in BALLS if name in METHODS):
        complain(f"Learning with {name} ...")
        fits[name] = result = drqi.fit(log, gamma=_GAMMA, reward_range=(0, 1), method=name)
        truth = drqi.evaluate(mdp, result.policy).start_value
        difference, ratio = _against_reference(mdp, best.values, name)
        bounds = (down(result.lower_bound or 0), f"{truth:.4f}", f"{best.start_value:.4f}")
        table.append((name, *bounds, f"{difference:.1e}", f"{ratio:,.0f}x"))
    say(f"{_WORLD}, gamma {_GAMMA}: {len(log):,} logged transitions, rewards from 0 to 1.\n")
    header = ("ball", "lower bound", "true value", "optimum", "difference", "speed ratio")
    print_table(header, table)
    say(
        "\nEach lower bound comes from the log alone, and holds with 95% confidence. The true "
        "value\nand the optimum come from the model. The last two columns compare the reference "
        f"with the\nfast back end on one robust Bellman step at radius {_TIMED_RADIUS}."
    )
    say("\nThe policy of likelihood, the default (H hole, G goal; moves often slip sideways):\n")
    say(_on_map(fits["likelihood"].policy))


def _against_reference(mdp: "MDP", values: "Floats", name: str) -> tuple[float, float]:
    """The largest difference between the back ends, and how many times slower the reference is."""
    import numpy as np

    from drqi import fast, reference
    from drqi.core.balls import BALLS, Interval

    centre = mdp.transitions.toarray()
    box = Interval(np.maximum(centre - _TIMED_RADIUS, 0), np.minimum(centre + _TIMED_RADIUS, 1))
    ball = box if BALLS[name] is Interval else BALLS[name](_TIMED_RADIUS)
    quick, quick_seconds = _timed(lambda: fast.bellman(mdp, values, ball))
    slow, slow_seconds = _timed(lambda: reference.bellman(mdp, values, ball))
    return float(np.abs(quick - slow).max()), slow_seconds / quick_seconds


def _timed(step: Callable[[], "Floats"]) -> tuple["Floats", float]:
    # The first call pays for imports and compilation.
    return step(), min(timeit.repeat(step, number=1, repeat=3))


def _on_map(policy: Any) -> str:
    from gymnasium.envs.toy_text.frozen_lake import MAPS

    lake = MAPS["4x4"]
    tiles = [t if t in "HG" else _ARROWS[policy[state]] for state, t in enumerate("".join(lake))]
    return "\n".join("    " + " ".join(tiles[at : at + 4]) for at in range(0, len(tiles), 4))
