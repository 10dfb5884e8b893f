"""The parts of a long log that the checks look at."""

from collections.abc import Iterable, Iterator

import numpy as np

from drqi.core.rows import Batches, Computed, Rows, joined

_RUN_ROWS = 2**15


def shuffled(batches: Iterable[Rows], share: float) -> Rows:
    """About this share of the transitions, in a random order."""
    rng, drawn = np.random.default_rng(0), []
    for rows in batches:
        counts = rows["count"] if "count" in rows else np.ones(len(rows), dtype=np.int64)
        drawn.append(
            rows.take(np.repeat(np.arange(len(rows)), rng.binomial(counts, min(1, share))))
        )
    sample = joined(drawn)
    return sample.take(rng.permutation(len(sample)))


def stretches(batches: Batches, most: int) -> Rows:
    """At most about this many rows, from all over the log."""
    # They are copied, since a slice would keep its whole batch in memory.
    found = runs(batches, most / sum(map(len, batches)))
    return joined(rows.take(np.arange(len(rows))) for rows in found)


def runs(batches: Batches, share: float) -> Batches:
    """This share of the rows, in runs whose places depend on nothing but their numbers."""

    def kept() -> Iterator[Rows]:
        done, length = 0, max(int(share * _RUN_ROWS), 1)
        for rows in batches:
            for block in range(done // _RUN_ROWS, (done + len(rows)) // _RUN_ROWS + 1):
                # The golden ratio shifts each run, so that no period of the log is always missed.
                begin = block * _RUN_ROWS + int(block * 0.618034 % 1 * (_RUN_ROWS - length)) - done
                yield rows.take(slice(max(begin, 0), max(begin + length, 0)))
            done += len(rows)

    return batches if share >= 1 else Computed(kept)
