"""Random logs for each kind of declaration, in the forms of `drqi.fit` and of the reference."""

import zlib
from dataclasses import dataclass

import numpy as np

import drqi
from drqi.reference.algorithms.setting import ENDED, UNKNOWN, Data, Setting

CHECKS = ["step", "drift", "history", "behaviour", "linearity"]


@dataclass(frozen=True)
class Kind:
    """How a log is laid out, and what is declared. The default is the commonest kind of log."""

    layout: str = "episodes"  # or "single" rows, or "counts"
    reward_range: tuple | None = (0, 1)
    return_range: tuple | None = None
    gamma: float = 0.1  # Small, so that few sweeps converge.
    horizon: int | None = None
    stationary: bool = True
    independent: bool = False
    declares: tuple = ()  # of rewards, start, allowed and support
    spaces: bool = True
    actions: int = 2
    endings: bool = True
    longest: int = 4  # Episodes are cut off after this many steps.
    pays: str = "always"  # or only at the "ending", or in state 0, which is only a "first step"
    lacks: str | None = None  # "a pair", or some "next states"


KINDS = {
    "plain": Kind(),
    "paper": Kind("single", independent=True, declares=("rewards", "start"), endings=False),
    "both signs": Kind(reward_range=(-1, 2), lacks="a pair"),
    "rewards": Kind(reward_range=(-2, 1), declares=("rewards",), lacks="a pair"),
    "start": Kind(declares=("start",)),
    "no start": Kind("single"),
    "independent": Kind(independent=True, longest=1),
    "counts": Kind("counts", reward_range=(-1, 2), declares=("start",)),
    "horizon": Kind(gamma=1, horizon=2, reward_range=(-1, 2)),
    "cut before the horizon": Kind(gamma=0.9, horizon=3, longest=1),
    "by step": Kind(gamma=0.9, horizon=2, stationary=False, longest=2),
    "by step, independent": Kind(
        "counts", gamma=0.9, horizon=2, stationary=False, independent=True, declares=("start",)
    ),
    "allowed": Kind(reward_range=(0.5, 2), declares=("allowed",)),
    "support": Kind(declares=("support",), endings=False),
    "support, no start": Kind("single", (-1, 1), gamma=0.5, declares=("support",), endings=False),
    "returns": Kind(reward_range=(-1, 2), return_range=(-1, 2), pays="ending"),
    "narrow returns": Kind(return_range=(0, 1), pays="first step"),
    "undiscounted": Kind(gamma=1, reward_range=None, return_range=(0, 1), pays="ending"),
    "undiscounted, rewards": Kind(
        gamma=1,
        reward_range=None,
        return_range=(0, 1),
        pays="ending",
        declares=("rewards", "start"),
    ),
    "rewards and returns": Kind(
        reward_range=(-1, 1), return_range=(-1, 1), gamma=1, pays="ending", declares=("rewards",)
    ),
    "allowed, start": Kind(declares=("allowed", "start"), longest=2),
    "unknown costs": Kind(reward_range=(-2, 1), lacks="next states", longest=1000),
    "undeclared": Kind(spaces=False, reward_range=(1, 3), lacks="a pair"),
    "undeclared horizon": Kind(spaces=False, gamma=1, horizon=3, reward_range=(-1, 2)),
    "undeclared by step": Kind(spaces=False, gamma=1, horizon=2, stationary=False, longest=2),
    "undeclared counts": Kind("counts", spaces=False, reward_range=(-1, 2)),
    "unknown next states": Kind(reward_range=(1, 3), lacks="next states", longest=1000),
}


# These differ from the kinds above only in what the joint bound makes of them.
JOINT_KINDS = {
    "long episodes": Kind(gamma=0.5, longest=30),
    "horizon, rewards": Kind(gamma=0.9, horizon=3, reward_range=(1, 2), declares=("rewards",)),
    "horizon, allowed": Kind(gamma=0.9, horizon=2, reward_range=(1, 2), declares=("allowed",)),
    "horizon, narrow returns": Kind(gamma=0.9, horizon=3, return_range=(0, 1), pays="first step"),
    "allowed, narrow returns": Kind(return_range=(0, 1), pays="first step", declares=("allowed",)),
    "rewards, narrow returns": Kind(
        gamma=0.5, return_range=(0, 1), pays="first step", declares=("rewards",)
    ),
}


@dataclass(frozen=True)
class Case:
    kind: Kind
    rows: dict  # Columns s, a, r, s_next, step and count.
    log: drqi.Log
    options: dict  # for fit and certify
    setting: Setting
    delta: float
    phi: np.ndarray
    theta: np.ndarray
    table: dict  # what `log` was read from

    def beginning(self, n_rows):
        """The log as it was after that many rows, or the whole one for None."""
        if n_rows is None:
            return self.log
        return drqi.read_log({name: column[:n_rows] for name, column in self.table.items()})

    def data(self, part=slice(None)):
        """The counts of some consecutive rows."""
        rows = {name: column[part] for name, column in self.rows.items()}
        starts = None
        if self.kind.layout == "episodes":
            starts = np.bincount(rows["s"][rows["step"] == 0], minlength=len(self.phi))
        return self.count(starts=starts, **rows)

    def listed(self):
        """The rows (h, s, a, r, s') whose next state is known, one by one."""
        rows = self.rows | {"step": self.rows["step"] * (not self.kind.stationary)}
        times = rows["count"] * (rows["s_next"] != UNKNOWN)
        columns = (rows[name].repeat(times).tolist() for name in ("step", "s", "a", "r", "s_next"))
        return list(zip(*columns, strict=True))

    def count(self, s, a, r, s_next, step, count, starts):
        """What `tabulate` gives, for a million rows."""
        rewards = np.unique(r)
        outcomes, j = np.unique(
            rewards.searchsorted(r) * 1000 + s_next - UNKNOWN, return_inverse=True
        )
        steps = 1 if self.kind.stationary else self.kind.horizon
        N = np.zeros((steps, *self.setting.allowed.shape, len(outcomes)))
        h = np.zeros_like(s) if self.kind.stationary else step
        np.add.at(N, (h, s, a, j), count)
        starts = None if starts is None else starts.astype(float)
        return Data(N, rewards[outcomes // 1000], outcomes % 1000 + UNKNOWN, starts)


def generator(seed, *names):
    """Hypothesis tries the seed 0 first, so the names give each test a model of its own."""
    return np.random.default_rng([seed, zlib.crc32(repr(names).encode())])


def draw(kind, rng, size, S=None):
    """A model of 2 or 3 states, and a log of about `size` rows from it."""
    S = S or (3 if {"allowed", "support"} & {*kind.declares} else int(rng.integers(2, 4)))
    A, d = kind.actions, 2
    allowed, support = np.ones((S, A), bool), np.ones((S, A, S), bool)
    if "allowed" in kind.declares:
        allowed[0, 0] = allowed[2] = False
    if "support" in kind.declares:
        support = rng.integers(S, size=(S, A, 1)) != np.arange(S)
    if kind.pays == "first step":
        support[..., 0] = False

    # The model is linear in phi, unless a support or a range of returns changes it.
    phi = 0.9 * np.eye(d)[np.add.outer(np.arange(S), np.arange(A)) % d] + 0.05
    phi = 0.8 * phi + 0.2 * rng.dirichlet(np.ones(d), (S, A))
    ending = rng.uniform(0.1, 0.3, d) + 0.6 * (kind.gamma == 1 and not kind.horizon)
    moves = phi @ rng.dirichlet(np.full(S, 3), d) * support
    ends = (phi @ ending)[..., None] * kind.endings
    P = np.concatenate([moves / moves.sum(axis=-1, keepdims=True) * (1 - ends), ends], axis=-1)
    low, high = kind.reward_range or kind.return_range
    payments = low + (high - low) * np.array([rng.uniform(0, 0.2), rng.uniform(0.9, 1)])
    luck = rng.permutation([rng.uniform(0.5, 0.6), rng.uniform(0.8, 0.95)])
    theta = payments[0] + np.ptp(payments) * luck
    behaviour = rng.uniform(1, 2, (S, A)) * allowed
    if kind.lacks == "a pair":
        behaviour[1, 0] = 0
    start = rng.dirichlet(np.full(S, 3)) * allowed.any(axis=1)
    start /= start.sum()

    pays = np.ones(P.shape)
    if kind.pays == "ending":
        pays[..., :S] = 0
    elif kind.pays == "first step":
        pays[1:] = 0
    means = phi @ theta * (P * pays).sum(axis=-1)

    def step(s):
        a = _choose(rng, behaviour[s])
        s_next = _choose(rng, P[s, a])
        r = payments[1 * (rng.random(len(s)) < (phi @ luck)[s, a])]
        return a, r * pays[s, a, s_next], np.where(s_next == S, ENDED, s_next)

    if kind.layout == "counts":
        cells = np.array(list(np.ndindex(1 if kind.stationary else kind.horizon, S, A, 2, S + 1)))
        h, s, a, paid, s_next = cells.T
        chance = np.where(paid, (phi @ luck)[s, a], 1 - (phi @ luck)[s, a])
        weights = behaviour[s, a] * chance * P[s, a, s_next]
        count = rng.multinomial(size, weights / weights.sum())
        r = payments[paid] * pays[s, a, s_next]
        columns = s, a, r, np.where(s_next == S, ENDED, s_next), h, count
        columns, extra = [column[count > 0] for column in columns], {"count": count[count > 0]}
        if not kind.stationary:
            extra["step"] = columns[4]
    elif kind.layout == "single":
        s = rng.integers(S, size=size)
        columns, extra = (s, *step(s), 0 * s, np.ones(size, int)), {}
    else:
        columns, extra = _episodes(rng, step, start, allowed, size, kind.longest, kind.lacks)
    rows = dict(zip(("s", "a", "r", "s_next", "step", "count"), columns, strict=True))

    if kind.endings:
        extra["terminated"] = rows["s_next"] == ENDED
    if kind.lacks != "next states":
        extra["next_state"] = np.maximum(rows["s_next"], 0)
    table = {"state": rows["s"], "action": rows["a"], "reward": rows["r"]} | extra
    log = drqi.read_log(table, columns={"count": "count"} if "count" in table else None)

    known = {"rewards": means, "start": start, "allowed": allowed, "support": support}
    known = {key: known[key] for key in kind.declares}
    shared = {"gamma": kind.gamma, "horizon": kind.horizon} | known
    for key in ("reward_range", "return_range"):
        if getattr(kind, key):
            shared[key] = getattr(kind, key)
    delta = float(rng.choice([0.01, 0.05, 0.2]))
    options = shared | {"delta": delta, "stationary": kind.stationary, "assume": CHECKS}
    options["sampling"] = "independent" if kind.independent else "adaptive"
    if kind.spaces:
        options |= {"states": S, "actions": A}
    setting = Setting(
        **{"allowed": allowed} | shared,
        independent=kind.independent,
        declared=kind.spaces,
        may_end=kind.endings,
    )
    return Case(kind, rows, log, options, setting, delta, phi, theta, table)


def written(episodes, S, A=1, **known):
    """A case from episodes of rows (s, a, r, s'), with the declarations `known`."""
    listed = [(*row, t, 1, i) for i, rows in enumerate(episodes) for t, row in enumerate(rows)]
    names = ("s", "a", "r", "s_next", "step", "count", "episode")
    rows = dict(zip(names, map(np.array, zip(*listed, strict=True)), strict=True))
    table = {"state": rows["s"], "action": rows["a"], "reward": rows["r"], "step": rows["step"]}
    table |= {"next_state": np.maximum(rows["s_next"], 0), "terminated": rows["s_next"] == ENDED}
    table["episode"] = rows.pop("episode")
    options = known | {"states": S, "actions": A, "assume": CHECKS}
    setting = Setting(**{"allowed": np.ones((S, A), bool)} | known)
    log, phi = drqi.read_log(table), np.ones((S, A, 1))
    return Case(Kind(actions=A), rows, log, options, setting, 0.05, phi, np.ones(1), table)


def _choose(rng, weights):
    totals = weights.cumsum(axis=1)
    return (totals < rng.random((len(totals), 1)) * totals[:, -1:]).sum(axis=1)


def _episodes(rng, step, start, allowed, size, longest, lacks):
    episode = np.arange(size // 2)
    s, steps = rng.choice(len(start), len(episode), p=start), []
    for t in range(longest):
        a, r, s_next = step(s)
        ended = s_next == ENDED
        cut = ~ended & (~allowed.any(axis=1)[s_next] | (t == longest - 1))
        if lacks == "next states":
            # Not the log's last row or the longest episode's, which the reader may leave out.
            lost = ~ended & (rng.random(len(s)) < 0.01) & (episode < size // 2 - 1) & (t < 3)
            s_next, cut = np.where(lost, UNKNOWN, s_next), cut | lost
        steps.append((s, a, r, s_next, np.full(len(s), t), np.ones(len(s), int), episode, cut))
        s, episode = s_next[~ended & ~cut], episode[~ended & ~cut]
        if len(s) == 0:
            break
    columns = [np.concatenate(column) for column in zip(*steps, strict=True)]
    order = np.argsort(columns[6], kind="stable")
    *columns, episode, cut = (column[order] for column in columns)
    return columns, {"episode": episode, "step": columns[4], "truncated": cut}
