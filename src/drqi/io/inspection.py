"""What a log covers, what its episodes are like, and which of its rows look wrong."""

from typing import Any

import numpy as np

from drqi.core.counts import Counts
from drqi.core.meaning import endings, links
from drqi.io.logs import LogStream
from drqi.io.results import header

FEW_VISITS = 10


def inspect(log: LogStream, examples: int) -> dict[str, Any]:
    """The report as JSON data. Each list in it has at most `examples` entries of a kind."""
    counted, meaning = log.counted(), log.meaning
    is_sequence = meaning.order in ("trajectories", "gaps")
    return {
        **header("inspection"),
        "columns": log.columns,
        "unused_columns": [name for name in log.others if name not in log.columns.get("time", ())],
        "rows": log.rows_read,
        "transitions": len(log),
        "states": counted.n_states,
        "actions": counted.n_actions,
        "distinct_outcomes": len(counted.counts),
        "rewards": {
            "min": float(counted.rewards.min()),
            "mean": float(counted.rewards @ (counted.counts / len(log))),
            "max": float(counted.rewards.max()),
        },
        "coverage": _coverage(counted, examples),
        "order": "trajectories" if is_sequence else meaning.order,
        "episodes": _episodes(log, counted) if log.has_episodes else None,
        "suspicious": _suspicious(log, examples) if is_sequence else [],
        "questions": [question.message for question in meaning.questions],
        "warnings": list(log.notes),
    }


def _coverage(counted: Counts, examples: int) -> dict[str, Any]:
    acts = counted.visits.sum(axis=1) > 0
    tried = np.flatnonzero(counted.visits)
    visits = counted.visits.ravel()[tried]
    reached = np.unique(counted.next_states[counted.next_states >= 0])
    dead_ends = reached[~acts[reached]]
    rarest = np.argsort(visits, kind="stable")[:examples]
    return {
        "acting_states": int(acts.sum()),
        "pairs": int(acts.sum()) * counted.n_actions,
        "visited_pairs": len(tried),
        "rare_pairs": int((visits < FEW_VISITS).sum()),
        "visits": {
            "min": int(visits.min()),
            "median": float(np.median(visits)),
            "max": int(visits.max()),
        },
        "least_visited": [
            {
                "state": counted.state_space[tried[at] // counted.n_actions],
                "action": counted.action_space[tried[at] % counted.n_actions],
                "visits": int(visits[at]),
            }
            for at in rarest
        ],
        "dead_ends": {
            "count": len(dead_ends),
            "examples": [counted.state_space[state] for state in dead_ends[:examples]],
        },
    }


def _episodes(log: LogStream, counted: Counts) -> dict[str, Any]:
    found = endings.census(log.meaning.batches)
    lengths = found.lengths
    return {
        "count": found.episodes,
        "terminated": found.terminated.total(),
        "truncated": found.truncated.total(),
        "unmarked": found.unmarked.total(),
        "unmarked_are": _unmarked_are(log) if found.unmarked else None,
        "first_step": log.arranged.first_step if "step" in log.form else None,
        "length": {"min": min(lengths), "mean": len(log) / found.episodes, "max": max(lengths)},
        "start_states": 0 if counted.starts is None else int(np.count_nonzero(counted.starts)),
    }


def _unmarked_are(log: LogStream) -> str | None:
    """How episodes without a flag are read; None while that is a question."""
    is_open = any(question.kind == "endings" for question in log.meaning.questions)
    return None if is_open else "truncated"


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
