"""What a log covers, what its episodes are like, and which of its rows look wrong."""

from typing import Any

import numpy as np

from drqi.core.meaning import endings, links
from drqi.core.tally import Tally
from drqi.io.logs import LogStream
from drqi.io.results import header

FEW_VISITS = 10


def inspect(log: LogStream, examples: int) -> dict[str, Any]:
    """The report as JSON data. Each list in it has at most `examples` entries of a kind."""
    tally, meaning = log.tally(), log.meaning
    is_sequence = meaning.order in ("trajectories", "gaps")
    return {
        **header("inspection"),
        "columns": log.columns,
        "unused_columns": list(log.others),
        "rows": log.rows_read,
        "transitions": len(log),
        "states": tally.n_states,
        "actions": tally.n_actions,
        "distinct_outcomes": len(tally.counts),
        "rewards": {
            "min": float(tally.rewards.min()),
            "mean": float(tally.rewards @ (tally.counts / len(log))),
            "max": float(tally.rewards.max()),
        },
        "coverage": _coverage(tally, examples),
        "order": "trajectories" if is_sequence else meaning.order,
        "episodes": _episodes(log, tally) if log.has_episodes else None,
        "suspicious": _suspicious(log, examples) if is_sequence else [],
        "questions": [question.message for question in meaning.questions],
        "warnings": list(log.notes),
    }


def _coverage(tally: Tally, examples: int) -> dict[str, Any]:
    acts = tally.visits.sum(axis=1) > 0
    tried = np.flatnonzero(tally.visits)
    visits = tally.visits.ravel()[tried]
    reached = np.unique(tally.next_states[tally.next_states >= 0])
    dead_ends = reached[~acts[reached]]
    rarest = np.argsort(visits, kind="stable")[:examples]
    return {
        "acting_states": int(acts.sum()),
        "pairs": int(acts.sum()) * tally.n_actions,
        "visited_pairs": len(tried),
        "rare_pairs": int((visits < FEW_VISITS).sum()),
        "visits": {
            "min": int(visits.min()),
            "median": float(np.median(visits)),
            "max": int(visits.max()),
        },
        "least_visited": [
            {
                "state": tally.state_space[tried[at] // tally.n_actions],
                "action": tally.action_space[tried[at] % tally.n_actions],
                "visits": int(visits[at]),
            }
            for at in rarest
        ],
        "dead_ends": {
            "count": len(dead_ends),
            "examples": [tally.state_space[state] for state in dead_ends[:examples]],
        },
    }


def _episodes(log: LogStream, tally: Tally) -> dict[str, Any]:
    found = endings.census(log.meaning.batches)
    lengths = found.lengths
    return {
        "count": found.episodes,
        "terminated": found.terminated.total(),
        "truncated": found.truncated.total(),
        "unmarked": found.unmarked.total(),
        "length": {"min": min(lengths), "mean": len(log) / found.episodes, "max": max(lengths)},
        "start_states": 0 if tally.starts is None else int(np.count_nonzero(tally.starts)),
    }


def _suspicious(log: LogStream, examples: int) -> list[dict[str, Any]]:
    form = log.arranged.form
    return [
        {
            "kind": found.kind,
            "count": found.rows,
            "examples": [
                {"row": row + 1, "place": place, "problem": problem}
                for row, place, problem in links.described(found, form)
            ],
        }
        for found in links.breaks(log.arranged.batches, form, examples)
    ]
