"""The text of DRN files: one by hand, and random ones."""

from fractions import Fraction

import numpy as np

MODEL = """// A machine that is mended quickly at a risk, or slowly.
@type: MDP
@value_type: double-interval
@parameters

@reward_models
time cost
@nr_states
3
@nr_choices
4
@model
state 0 [1, 0] init "(x = 0)"
\taction quick [0, 5]
\t\t1 : [0.6, 0.9]
\t\t2 : [1/10, 2/5]
\taction slow [[3, 3], 1]
\t\t0 : [0.5, 0.75]
\t\t1 : [0.25, 0.5]
state 1 mended [0, 0]
\taction 0
\t\t1 : [1, 1]
state 2 scrap
\taction __NOLABEL__
\t\t2 : 1
"""


def random_file(seed):
    """A model's text in one of the styles that Storm and people use, and its arrays."""
    rng = np.random.default_rng(seed)
    size, names = int(rng.integers(1, 6)), ["time", "cost"][: rng.integers(3)]
    allowed = np.arange(3) < rng.integers(1, 4, (size, 1))
    allowed[0] = True
    counts = rng.multinomial(7, rng.dirichlet(np.ones(size)), (size, 3)) * allowed[..., None]
    width = rng.integers(2)
    lower, upper = (counts - width).clip(0), (counts + width * (counts > 0)).clip(0, 7)
    by_state, by_pair = (
        rng.integers(-3, 4, (size, len(names))),
        rng.integers(4, size=(size, 3, len(names))),
    )
    labels = {name: np.flatnonzero(rng.random(size) < 0.5) for name in ("goal", "a [b] c")}
    spell = [lambda x: repr(x / 7), lambda x: f"{x / 7:.10g}", lambda x: str(Fraction(x, 7))][
        seed % 3
    ]
    indent = rng.choice(["\t", "  ", ""])

    def paid(rewards):
        return (
            "[" + ", ".join(rng.choice([f"{r}", f"[{r},{r}]"]) for r in rewards) + "]"
            if names
            else ""
        )

    lines = ["@type: MDP", "@reward_models", " ".join(names), "@nr_states", str(size), "@model"]
    for state in range(size):
        marks = [f'"{name}"' for name, marked in labels.items() if state in marked]
        lines.append(
            " ".join([f"state {state}", *rng.permutation([paid(by_state[state]), *marks])])
        )
        for action in np.flatnonzero(allowed[state]):
            lines += [
                f"{indent}action a {paid(by_pair[state, action])}",
                rng.choice(["", "// a : 1"]),
            ]
            for target in rng.permutation(np.flatnonzero(counts[state, action])):
                low, high = (spell(int(bound[state, action, target])) for bound in (lower, upper))
                lines.append(f"{indent * 2}{target} : " + (f"[{low}, {high}]" if width else low))
    rewards = dict(
        zip(
            names,
            np.moveaxis((by_state[:, None] + by_pair) * allowed[..., None], 2, 0),
            strict=True,
        )
    )
    text = rng.choice(["", "\ufeff"]) + rng.choice(["\n", "\r\n"]).join(lines)
    return text, lower.reshape(-1, size) / 7, upper.reshape(-1, size) / 7, rewards, labels
