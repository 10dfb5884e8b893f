"""Storm's DRN format: an explicit MDP or Markov chain, with probabilities or intervals."""

import math
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import IO

import numpy as np

from drqi.core import limits
from drqi.core.arrays import SUM_TOLERANCE, Floats, Ints
from drqi.core.errors import InputError
from drqi.io.tables import files

MAX_LINE = 100_000
MAX_LINES = 20_000_000
MAX_REWARDS = 100_000_000

_ON_THE_NEXT_LINE = ("@parameters", "@reward_models", "@nr_states", "@nr_choices")
_VALUE_TYPES = ("double", "rational", "double-interval", "rational-interval")
_DECIMAL = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_NUMBER = re.compile(rf"\s*({_DECIMAL})\s*(?:/\s*({_DECIMAL})\s*)?")
# A quoted label, a list of rewards, or a bare word.
_PART = re.compile(r'"([^"]*)"|\[((?:[^\[\]]|\[[^\[\]]*\])*)\]|([^\s"\[\]]+)|(\S)')
_REWARD = re.compile(r",(?![^\[\]]*\])")


@dataclass(frozen=True, eq=False)
class Drn:
    """By choice: its state, its position there, and its reward in each model, the state's included.

    By transition: its choice, its next state, and bounds that are equal for a plain probability.
    """

    n_states: int
    states: Ints
    positions: Ints
    rewards: dict[str, Floats]
    choices: Ints
    next_states: Ints
    lower: Floats
    upper: Floats
    labels: dict[str, Ints]


class _Fault(Exception):
    """What is wrong with the line that is being read."""


class _Lines:
    def __init__(self, text: IO[str]) -> None:
        self.number, self._read = 0, partial(text.readline, MAX_LINE + 2)

    def __iter__(self) -> Iterator[str]:
        for line in iter(self._read, ""):
            self.number += 1
            if len(line) > MAX_LINE and len(line.rstrip("\r\n")) > MAX_LINE:
                raise _Fault(f"it has more than {MAX_LINE:,} characters")
            yield line


def read(path: Path, encoding: str | None = None) -> Drn:
    _check_length(path, encoding)
    with files.opened_text(path, encoding) as text:
        lines = _Lines(text)
        try:
            header = _header(lines)
            return _Body(header).read(lines)
        except _Fault as fault:
            raise InputError(f"{path}, line {max(lines.number, 1)}: {fault}") from None


def _check_length(path: Path, encoding: str | None) -> None:
    """Counting the lines takes a hundredth of the time that reading them does."""
    with files.opened_text(path, encoding) as text:
        text.reconfigure(newline=None)
        count = 0
        while piece := text.read(2**20):
            count += piece.count("\n")
            if count > MAX_LINES:
                raise InputError(f"{path} has more than {MAX_LINES:,} lines, which is the limit")


def _header(lines: _Lines) -> dict[str, str]:
    header: dict[str, str] = {}
    pending = None
    for line in lines:
        text = line.strip()
        if text.startswith("//"):
            continue
        if pending and not text.startswith("@"):
            header[pending], pending = text, None
            continue
        key, _, value = (part.strip() for part in text.partition(":"))
        if key == "@model":
            _check(header)
            return header
        if key in header:
            raise _Fault(f"{key} is given twice")
        if key == "@placeholders":
            raise _Fault("drqi reads no placeholders: export with --io:no-drn-placeholders")
        if key in ("@type", "@value_type", *_ON_THE_NEXT_LINE):
            header[key], pending = value, key if key in _ON_THE_NEXT_LINE and not value else None
        elif text:
            raise _Fault(f"{text[:60]!r} is not a header of a DRN file, such as '@type: MDP'")
    raise _Fault("the file ends before '@model'")


def _check(header: dict[str, str]) -> None:
    for key in ("@type", "@nr_states"):
        if key not in header:
            raise _Fault(f"the header lacks {key}")
    if header["@type"].upper() not in ("MDP", "DTMC"):
        raise _Fault(f"the model is a {header['@type'][:60]!r}, and drqi reads only MDP and DTMC")
    kind = header.get("@value_type", "double")
    if header.get("@parameters") or kind == "parametric":
        raise _Fault("the model is parametric: give its parameters values before exporting it")
    if kind not in _VALUE_TYPES:
        raise _Fault(f"@value_type must be one of {', '.join(_VALUE_TYPES)}, not {kind[:60]!r}")


class _Body:
    def __init__(self, header: dict[str, str]) -> None:
        self._header, self._size = header, _whole(header["@nr_states"], "@nr_states")
        if not 0 < self._size <= limits.MAX_PAIRS:
            raise _Fault(f"@nr_states is {self._size:,}, and must be 1 to {limits.MAX_PAIRS:,}")
        self._names = header.get("@reward_models", "").split()
        self._actions = 0
        self._widen()
        if len(set(self._names)) < len(self._names):
            raise _Fault("two reward models have the same name")
        self._labels: defaultdict[str, array[int]] = defaultdict(partial(array, "q"))
        # Most lines repeat one of a few texts.
        self._bounds, self._parts = lru_cache(4096)(_bounds), lru_cache(4096)(self._split)
        self._is_paid = False

    def _widen(self) -> None:
        """Make room for one more action in every state."""
        self._actions += 1
        if self._size * self._actions > limits.MAX_PAIRS:
            raise _Fault(f"states times actions may be at most {limits.MAX_PAIRS:,}")
        if self._size * self._actions * len(self._names) > MAX_REWARDS:
            raise _Fault(f"reward models times states times actions may be at most {MAX_REWARDS:,}")

    def read(self, lines: _Lines) -> Drn:
        """The states come in order, each with its actions, and each of those with its moves."""
        first_choices, first_moves, targets = array("q"), array("q"), array("q")
        bounds, by_state, by_choice = array("d"), array("d"), array("d")
        is_open, size = False, self._size
        for line in lines:
            words = line.split(None, 2)
            if not words or words[0].startswith("//"):
                continue
            if words[0] == "state":
                state = _whole("".join(words[1:2]), "a state")
                if state != len(first_choices) or state >= size:
                    due = f"state {len(first_choices)}" if len(first_choices) < size else "the end"
                    raise _Fault(f"state {state} comes where {due} is due")
                rewards, labels = self._parts("".join(words[2:]))
                for label in labels:
                    self._labels[label].append(state)
                first_choices.append(len(first_moves))
                by_state.extend(rewards)
                is_open = False
            elif words[0] == "action":
                if not first_choices:
                    raise _Fault("an action comes before any state")
                if len(first_moves) - first_choices[-1] == self._actions:
                    self._widen()
                first_moves.append(len(targets))
                by_choice.extend(self._parts(line.strip()[len("action") :])[0])
                is_open = True
            else:
                target, colon, value = line.partition(":")
                if not (colon and is_open):
                    raise _Fault(f"{line.strip()[:60]!r} is no state, action or move of an action")
                targets.append(_whole(target.strip(), "a next state"))
                bounds.extend(self._bounds(value))
                if targets[-1] >= size:
                    raise _Fault(f"there is no state {targets[-1]}, since @nr_states is {size}")
        parts = map(np.asarray, (first_choices, first_moves, targets, bounds, by_state, by_choice))
        return self._model(*parts)

    def _model(
        self,
        first_choices: Ints,
        first_moves: Ints,
        targets: Ints,
        bounds: Floats,
        by_state: Floats,
        by_choice: Floats,
    ) -> Drn:
        size, count = self._size, len(first_moves)
        declared = _whole(self._header.get("@nr_choices") or str(count), "@nr_choices")
        if (len(first_choices), count) != (size, declared):
            raise _Fault(
                f"the file ends after {len(first_choices):,} states and {count:,} actions, but its "
                f"header gives {size:,} and {declared:,}"
            )
        states = np.arange(size).repeat(np.diff(first_choices, append=count))
        positions, moves = (
            np.arange(count) - first_choices[states],
            np.diff(first_moves, append=len(targets)),
        )
        if not moves.all():
            at = moves.argmin()
            raise _Fault(f"by the end, action {positions[at]} of state {states[at]} has no move")
        if self._header["@type"].upper() == "DTMC" and positions.any():
            raise _Fault(f"state {states[positions.argmax()]} of a DTMC has several actions")
        names = self._names or [""]
        paid = np.reshape(by_state, (size, len(names)))[states] + np.reshape(
            by_choice, (count, len(names))
        )
        rewards = dict(zip(names, paid.T, strict=True)) if self._names or self._is_paid else {}
        labels = {label: np.array(found) for label, found in self._labels.items()}
        choices = np.arange(count).repeat(moves)
        return Drn(
            size, states, positions, rewards, choices, targets, bounds[::2], bounds[1::2], labels
        )

    def _split(self, text: str) -> tuple[tuple[float, ...], tuple[str, ...]]:
        """The rewards and the labels in the rest of a line. They may come in either order."""
        lists, labels = [], []
        for part in _PART.finditer(text):
            quoted, listed, word, stray = part.groups()
            if stray:
                raise _Fault(f"a {stray} is not matched")
            if listed is None:
                labels.append(word or quoted)
            else:
                lists.append(listed)
        expected = len(self._names) or 1
        if not "".join(lists).strip():
            return (0.0,) * expected, tuple(dict.fromkeys(labels))
        pairs = [_interval(reward) for reward in _REWARD.split(lists[0], expected)]
        if len(lists) > 1 or len(pairs) != expected:
            raise _Fault(f"it must have one list of {expected} rewards, one for each reward model")
        if any(low != high for low, high in pairs):
            raise _Fault("a reward is an interval, and drqi has intervals only for probabilities")
        self._is_paid = True
        return tuple(low for low, _ in pairs), tuple(dict.fromkeys(labels))


def _whole(text: str, what: str) -> int:
    if not (text.isdigit() and text.isascii() and len(text) < 19):
        raise _Fault(f"{what} must be a whole number, not {text[:60]!r}")
    return int(text)


def _bounds(text: str) -> tuple[float, float]:
    try:
        low = high = float(text)  # The commonest form, and much the quickest.
    except ValueError:
        low, high = _interval(text)
    if not 0 <= low <= high <= 1 + SUM_TOLERANCE:
        raise _Fault(f"{text.strip()[:60]!r} is no probability, or its bounds are not in order")
    return low, high


def _interval(text: str) -> tuple[float, float]:
    text = text.strip()
    if not (text.startswith("[") and text.endswith("]")):
        return (_number(text),) * 2
    low, _, high = text[1:-1].partition(",")
    return _number(low), _number(high)


def _number(text: str) -> float:
    """A decimal or a fraction, whose parts in an exact export may each be too large for a float."""
    found = _NUMBER.fullmatch(text) if len(text) < 4000 else None
    if found:
        above, below = found[1], found[2] or "1"
        try:
            is_exact = above.lstrip("+-").isdigit() and below.isdigit()
            value = int(above) / int(below) if is_exact else float(above) / float(below)
        except (ZeroDivisionError, OverflowError):
            value = math.nan
        if math.isfinite(value):
            return value
    raise _Fault(f"{text.strip()[:60]!r} is not a finite number")
