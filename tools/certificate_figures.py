"""Measure the default method's bound and true value, for the table in docs/theory/guarantees.md."""

import numpy as np

import drqi
from drqi.io import sepsis
from drqi.simulate.worlds import paper_behaviour

GAMMA, SEEDS = 0.99, 21


def main() -> None:
    lake = drqi.from_gymnasium("FrozenLake-v1", gamma=GAMMA)
    worlds = {
        "FrozenLake": (lake, paper_behaviour(lake, drqi.solve(lake).policy), 100, (4, 5, 6)),
        "ICU-Sepsis": (*sepsis.load(GAMMA), None, (5, 6)),
    }
    print("| Log | Rows | Lower bound | True value | Optimum | Behaviour | Bounds too high |")
    print("|---|---|---|---|---|---|---|")
    for name, (mdp, behaviour, limit, powers) in worlds.items():
        known = drqi.solve(mdp).start_value, drqi.evaluate(mdp, behaviour).start_value
        for power in powers:
            runs = []
            for seed in range(SEEDS):
                log = drqi.sample(mdp, 10**power, policy=behaviour, seed=seed, max_steps=limit)
                fit = drqi.fit(log, gamma=GAMMA, reward_range=(0, 1))
                runs.append((fit.lower_bound, drqi.evaluate(mdp, fit.policy).start_value))
            figures = " | ".join(f"{value:.3f}" for value in (*np.median(runs, axis=0), *known))
            too_high = sum(bound > truth for bound, truth in runs)
            print(f"| {name} | {10**power:,} | {figures} | {too_high} of {SEEDS} |", flush=True)


if __name__ == "__main__":
    main()
