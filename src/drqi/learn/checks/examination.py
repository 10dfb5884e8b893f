"""Which checks a dataset needs, and what they say of its log."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from drqi.core import labels
from drqi.core.arrays import Floats, Ints
from drqi.core.errors import InputError
from drqi.core.meaning.terms import column_option
from drqi.core.rows import Batches, Rows, joined, mapped, tail
from drqi.core.source import Source
from drqi.learn.checks import findings, linear, samples, scores, suspects
from drqi.learn.checks.columns import Column
from drqi.learn.checks.contest import Evidence, Groups, Null, Scores, Suspect, alarm, contest
from drqi.learn.checks.findings import Check
from drqi.learn.dataset import Dataset
from drqi.simulate.sound import SoundLog

# Of sound logs, at most this share is stopped by all checks together. A tenth of it pays for the
# intervals at which debts are charged.
FALSE_ALARMS = 1e-3
_SAMPLE_ROWS = 2**17
_LEAST_SHARE = 1 / 8
_COLUMNS_AT_ONCE = 16
_LEAST_REPEATS = 20
_LEAST_TAIL = 300
_JOINED = 4
_NO_ORDER = "The order of the rows means nothing here."
_PASSED = {
    "step": "Outcomes do not depend on the step.",
    "drift": "Outcomes and starts do not depend on the place in the log.",
    "history": "Outcomes do not depend on what came before.",
    "behaviour": "The logged behaviour stays the same.",
    "linearity": "The features account for the outcomes.",
}


@dataclass(frozen=True, eq=False)
class Examination:
    """The tests of one log.

    features: of some states and actions of the dataset, if the method takes the model to be linear.
    values: of the dataset's states under that model. knows_rewards: it has its own rewards.
    """

    data: Dataset
    features: Callable[[Ints, Ints], Floats] | None = None
    values: Floats | None = None
    knows_rewards: bool = False

    def checks(self) -> list[Check]:
        """Those that every bound needs."""
        if isinstance(self._source, SoundLog):
            return []
        self._settle_order()
        found = [each for null in self._nulls for each in contest(null, self._suspects(null))]
        if self._is_ordered:
            # This gambler is quick, so it sees more of the rows.
            more = samples.runs(self._source.meaning.batches, 4 * self._share)
            null = self._grouped(more, self._scores, self._pairs)
            found += contest(null, [suspects.on_schedule()]) + self._on_the_end()
            found += self._on_starts() + self._on_cuts()
        names = ["step", "drift", "history", *(["linearity"] if self.features else [])]
        by_name = {name: [f for f in found if f.suspect.check == name] for name in names}
        return [*(self._verdict(name, by_name[name]) for name in names), *self._on_columns()]

    def behaviour(self, *, needs_markov: bool) -> Check:
        """It must not change along the log. If `needs_markov`, it may look only at the state."""
        found = [f for f in self._on_actions if needs_markov or f.suspect.check == "drift"]
        return self._verdict("behaviour", found)

    @property
    def is_markov(self) -> bool:
        """Whether the logged behaviour seems to look only at the state."""
        return alarm(self._on_actions, self._level) is None

    @cached_property
    def _on_actions(self) -> list[Evidence]:
        candidates = suspects.of_step()[:2] if self._source.meaning.has_steps else []
        if self._is_ordered:
            candidates += [suspects.of_place(self._size), suspects.on_schedule()]
            candidates += suspects.of_history(self._size, self._state_values)[:4]
        return contest(self._actions(self._batches), candidates) if candidates else []

    @property
    def _source(self) -> Source:
        return self.data.source

    @property
    def _is_ordered(self) -> bool:
        return self._source.ordered and not self.data.independent

    @property
    def _level(self) -> float:
        return 0.9 * FALSE_ALARMS / (len(findings.NAMES) + len(self._source.others))

    @property
    def _share(self) -> float:
        """Of a long log, gamblers who learn see only a part, which keeps the checks quick."""
        return max(_LEAST_SHARE, min(1, _SAMPLE_ROWS / len(self._source)))

    @cached_property
    def _batches(self) -> Batches:
        """The rows in order or, where that means nothing, a sample in a random order."""
        if not self._is_ordered:
            return [samples.shuffled(self._source.batches(), 2 * _SAMPLE_ROWS / len(self._source))]
        runs = samples.runs(self._source.meaning.batches, self._share)
        # There are passes for every few unused columns, and each would read them all again.
        return list(runs) if self._share > _LEAST_SHARE else runs

    @cached_property
    def _size(self) -> int:
        return sum(map(len, self._batches))

    @cached_property
    def _state_values(self) -> Floats:
        if self.values is not None:
            return self.values[self._indices[0]]
        return scores.logged_values(self.data.logged, self.data.gamma)

    @cached_property
    def _indices(self) -> tuple[Ints, Ints]:
        """The dataset's index of each of the log's states and actions."""
        source, data = self._source, self.data
        if (source.state_space, source.action_space) == (data.state_space, data.action_space):
            return np.arange(data.n_states), np.arange(data.n_actions)
        states = labels.find(source.state_space, data.state_space)
        return states, labels.find(source.action_space, data.action_space)

    @cached_property
    def _scores(self) -> Scores:
        values = None if self.data.is_myopic else self._state_values
        are_logged = self.data.rewards is None and not self.knows_rewards
        return scores.of_outcomes(self.data.logged, values, with_rewards=are_logged)

    @cached_property
    def _pairs(self) -> scores.Grouping:
        return scores.grouping(self.data.as_logged, "state", "action")

    @cached_property
    def _nulls(self) -> list[Null]:
        nulls: list[Null] = [self._grouped(self._batches, self._scores, self._pairs)]
        if self.features is not None:
            states, actions = self._indices
            width = self.features(states[:0], actions[:0]).shape[1]
            rows = samples.stretches(self._batches, min(_SAMPLE_ROWS, linear.MOST_ENTRIES // width))
            rows = rows.take(self.data.allowed[states[rows["state"]], actions[rows["action"]]])
            features = self.features(states[rows["state"]], actions[rows["action"]])
            nulls += (
                [linear.Linear(rows, features, self._scores)]
                if len(rows) and self._scores.names
                else []
            )
        return nulls

    def _grouped(self, batches: Batches, scoring: Scores, groups: scores.Grouping) -> Groups:
        return Groups(batches, sum(map(len, batches)), scoring, groups, groups.size, groups.warm_up)

    def _actions(self, batches: Batches) -> Groups:
        counted = self.data.as_logged if batches is self._batches else self.data.logged
        return self._grouped(batches, scores.of_actions(counted), scores.grouping(counted, "state"))

    def _suspects(self, null: Null) -> list[Suspect]:
        found = null.suspects() if isinstance(null, linear.Linear) else []
        if self._source.meaning.has_steps and self.data.stationary:
            found += suspects.of_step()[: 3 if self._is_ordered else 2]
        if self._is_ordered:
            found.append(suspects.of_place(null.size))
            found += suspects.of_history(null.size, self._state_values)
            if "neighbour" in next(self._source.batches()):
                found.append(suspects.of_neighbour())
        return found

    def _on_the_end(self) -> list[Evidence]:
        """A late change is lost among all the earlier rows, but it is the one that lasts."""
        length = min(len(self._source) // 2, _SAMPLE_ROWS // 2)
        rows, found = tail(self._source.meaning.batches, length), []
        while length >= _LEAST_TAIL:
            null = self._grouped([rows.take(slice(-length, None))], self._scores, self._pairs)
            found += contest(null, [suspects.on_schedule(early=0.8)])
            length //= 2
        return found

    def _on_starts(self) -> list[Evidence]:
        scoring = scores.of_starts(self.data.logged, self._state_values)
        counts = self.data.logged.starts
        if counts is None or not (self.data.estimates_start and scoring.names):
            return []
        starts = mapped(lambda rows: rows.take(rows["start"]), self._source.meaning.batches)
        null = Groups(starts, int(counts.sum()), scoring, _one_group, 1)
        return contest(null, [suspects.on_schedule(), *suspects.of_repeated_rows()])

    def _on_cuts(self) -> list[Evidence]:
        """If a reset takes no step of its own, a cut row may show the new start as its outcome."""
        starts = self.data.logged.starts
        if starts is None:
            return []
        cuts = joined(r.take(r["truncated"] & ~r["terminated"]) for r in self._source.batches())
        if len(cuts) < _LEAST_REPEATS or (starts[cuts["next_state"]] > 0).mean() < 0.99:
            return []
        going = mapped(lambda rows: rows.take(~rows["terminated"]), self._batches)
        what = "whether the episode is cut off there"
        suspect = Suspect("step", what, lambda played: played.rows["truncated"], by_group=True)
        return contest(self._grouped(going, self._scores, self._pairs), [suspect])

    def _on_columns(self) -> Iterator[Check]:
        if not self._source.others:
            return
        sample = samples.stretches(self._source.meaning.batches, _SAMPLE_ROWS)
        others, keys_of = iter(self._source.others.items()), defaultdict(list)
        for key in sample.columns:
            keys_of[key.partition(".")[0]].append(key)
        while some := list(islice(others, _COLUMNS_AT_ONCE)):
            pieces = {name: [Column(name, [k], sample) for k in keys_of[key]] for name, key in some}
            tested = [c for each in pieces.values() for c in each if c.is_worth_testing]
            found = self._effects(tested)
            checks = {name: self._column_verdict(each, found) for name, each in pieces.items()}
            # Columns that do nothing one by one may still matter together.
            idle = [c for c in tested if c.has_few_values and not alarm(found[c], self._level)]
            if len(idle) > 1:
                names, keys = zip(*((c.name, *c.keys) for c in idle[:_JOINED]), strict=True)
                together = Column(names[0], keys, sample)
                check = self._column_verdict([together], self._effects([together]))
                if check.status == "refuted":
                    message = f"Taken together with {', '.join(names[1:])}: {check.message}"
                    checks[names[0]] = check._replace(message=message)
            yield from checks.values()

    def _effects(self, columns: list[Column]) -> dict[Column, list[Evidence]]:
        found: dict[Column, list[Evidence]] = {column: [] for column in columns}
        for null in self._nulls if columns else ():
            owners = {suspect: column for column in columns for suspect in column.suspects()}
            for finding in contest(null, list(owners)):
                found[owners[finding.suspect]].append(finding)
        return found

    def _column_verdict(self, pieces: list[Column], found: dict[Column, list[Evidence]]) -> Check:
        whole, message = pieces[0], "It does not move the outcome."
        if whole.repeated_row is not None:
            return findings.repetition(whole.name, whole.repeated_row, self._source)
        tested = [column for column in pieces if column in found]
        if whole.numbers_the_rows and not tested:
            return Check(whole.check, "untested", "It only rises or falls, like the row's number.")
        for column in tested:
            if effect := alarm(found[column], self._level / len(tested)):
                if cause := self._cause(column):
                    return findings.objection(column.name, effect, cause, self._source)
                message = "It moves the outcome, but is drawn afresh each time."
        return self._unrefuted(whole.check, message)

    def _cause(self, column: Column) -> str | None:
        """Why a column that moves the outcome is more than noise."""
        if column.is_propensity:
            return "is the chance of the action, so the behaviour saw more than the state"
        scoring = column.scoring(self._nulls[-1])
        states = scores.grouping(self.data.as_logged, "state")
        null = self._grouped(self._batches, scoring, states)
        if 2 * states.repeats < self._size:  # Few states recur, as is usual with features.
            null = Groups(self._batches, self._size, scoring, _one_group, 1)
        contests = [(null, candidates) for candidates in column.causes(self._is_ordered)]
        contests.append((self._actions(self._batches), column.echoes("goes with the action")))
        for each in contests:
            if each[1] and (cause := alarm(contest(*each), self._level / 3)):
                return cause.suspect.what
        return None

    def _verdict(self, name: str, found: Sequence[Evidence]) -> Check:
        if strongest := alarm(found, self._level):
            return findings.refutation(name, strongest, self._source)
        if name == "step" and not self.data.stationary:
            return Check(name, "untested", "Each step has a model of its own.")
        if name == "step" and not self._source.meaning.has_steps:
            return Check(name, "untested", "The log does not show the steps.")
        if name in ("drift", "history", "behaviour") and not self._is_ordered:
            return Check(name, "untested", _NO_ORDER)
        return self._unrefuted(name, _PASSED[name])

    def _unrefuted(self, name: str, message: str) -> Check:
        if self._pairs.repeats < _LEAST_REPEATS and self.features is None:
            return Check(name, "untested", "Too few rows share a state and an action.")
        return Check(name, "passed", f"As far as the log shows: {message[0].lower()}{message[1:]}")

    def _settle_order(self) -> None:
        """Ids and rows disagree in order. That matters if the collector changed its ways."""
        written = self._source.meaning.as_written
        if written is None or not self._is_ordered:
            return
        rows = mapped(lambda batch: batch.take(batch["action"] >= 0), written)
        if not alarm(contest(self._actions(rows), [suspects.on_schedule()]), self._level):
            return
        pairs = scores.grouping(self.data.logged, "state", "action")
        outcomes = self._grouped(rows, self._scores, pairs)
        if alarm(contest(outcomes, [suspects.on_schedule()]), self._level):
            return  # The rows are sorted by their outcomes, so theirs is not the order of time.
        raise InputError(
            f"{self._source.form.at(next(self._source.batches())['row'][0])}: this is the first "
            "episode by its id, but the ids and the rows are in different orders, and the actions "
            "change along the rows. The bound needs the order in which the episodes happened. Map "
            f"a time column with {column_option('time')}: the ids, the numbers of the rows, or a "
            "timestamp"
        )


def _one_group(rows: Rows) -> Ints:
    return np.zeros(len(rows), dtype=np.int64)
