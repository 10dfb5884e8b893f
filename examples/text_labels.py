"""From a CSV file with text labels to a certified policy: when to service a machine."""

import csv
import random
from pathlib import Path

import drqi

# For each condition and decision: the day's earnings, and the chances of tomorrow's condition.
MACHINE = {
    ("good", "run"): (10, {"good": 0.8, "worn": 0.2}),
    ("good", "service"): (4, {"good": 1.0}),
    ("worn", "run"): (7, {"worn": 0.5, "broken": 0.5}),
    ("worn", "service"): (4, {"good": 0.9, "worn": 0.1}),
    ("broken", "run"): (0, {"broken": 1.0}),
    ("broken", "service"): (-5, {"good": 0.5, "broken": 0.5}),
}


def write_log(path: str, months: int = 1000) -> None:
    """A crew that services the machine on a whim, one day in three."""
    rng = random.Random(0)
    with open(path, "x", newline="") as file:
        table = csv.writer(file)
        table.writerow(["month", "condition", "decision", "earnings", "tomorrow"])
        for month in range(months):
            condition = "good"
            for _ in range(30):
                decision = rng.choice(["run", "run", "service"])
                earnings, chances = MACHINE[condition, decision]
                (tomorrow,) = rng.choices(list(chances), list(chances.values()))
                earned = round(earnings + rng.uniform(-1, 1), 2)
                table.writerow([month, condition, decision, earned, tomorrow])
                condition = tomorrow


if not Path("machine.csv").exists():
    write_log("machine.csv")
columns = {
    "episode": "month",
    "state": "condition",
    "action": "decision",
    "reward": "earnings",
    "next_state": "tomorrow",
}
log = drqi.read_log("machine.csv", columns=columns)
fit = drqi.fit(log, gamma=0.9, reward_range=(-6, 11))
certificate = drqi.certify(log, fit.policy, gamma=0.9, reward_range=(-6, 11), baseline="logged")

print(dict(fit.policy))
print(f"lower bound {fit.lower_bound:.1f}")
print(f"the crew: at most {certificate.baseline_upper_bound:.1f}; verdict: {certificate.verdict}")
