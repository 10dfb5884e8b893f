"""Mutation testing: which small faults do the tests notice, and do the others tighten a bound?

One traced run finds the tests that reach each line, and records the bounds that they see. Each
mutant is then planted in a forked copy of that process, and meets those tests until one fails or a
CPU budget is spent. So the share killed is a lower bound on that of the whole suite.
"""

import argparse
import functools
import multiprocessing
import os
import pickle
import pkgutil
import random
import re
import resource
import secrets
import signal
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import pytest
from _pytest.runner import runtestprotocol
from mutants import mutants_of

import drqi

TARGETS = ("drqi.learn", "drqi.confidence", "drqi.core.lowering")
SUITES = "crosscheck confidence learn cases core properties"
LOWER, UPPER = ("lower_bound",), ("upper_bound", "optimum_upper_bound", "baseline_upper_bound")
# These take longer than a mutant is given, or compare with something that is meant to differ.
LEFT_OUT = ("of_many_sound", "habits_of_real", "default_bound_holds", "noticed", "tightened")
TRACED_LINES = 3000  # For each function and test; more would only repeat a loop.
MOST_MEMORY = 6 * 2**30
ROUNDING = 1e-7


class Trace(NamedTuple):
    seconds: float
    lines: set
    bounds: list


class Hunt:
    """A pytest plugin that takes over the running of the tests."""

    def __init__(self, options, modules):
        self.options, self.files = options, {each.__file__: each.__name__ for each in modules}
        self.traces, self.bounds, self.kills = {}, [], defaultdict(Counter)
        self.mutants = [mutant for each in modules for mutant in mutants_of(each)]
        self.verdicts, self.planted = Counter(), None

    def pytest_collection(self):
        from hypothesis import Phase, settings

        settings.register_profile("unshrunk", settings(), phases=[Phase.explicit, Phase.generate])
        settings.load_profile("unshrunk")
        drqi.fit, drqi.certify = self.recording(drqi.fit), self.recording(drqi.certify)
        for module in modules_under("drqi.reference.algorithms"):
            if hasattr(module, "extended"):
                module.extended = remembering(module.extended)

    def recording(self, function):
        @functools.wraps(function)
        def call(*arguments, **options):
            result = function(*arguments, **options)
            for name in LOWER + UPPER:
                bound = getattr(result, name, None)
                self.bounds.append(-np.inf if bound is None else bound * (-1) ** (name in UPPER))
            return result

        return call

    def passes(self, item):
        self.bounds.clear()
        secrets.randbits = random.Random(0).getrandbits  # The same random splits in every run.
        return all(report.passed for report in runtestprotocol(item, log=False))

    def pytest_runtestloop(self, session):
        for item in session.items:
            if any(name in item.name for name in LEFT_OUT):
                continue
            lines = set()
            sys.settrace(self.tracer_into(lines))
            passed = self.passes(item)
            sys.settrace(None)
            began = time.process_time()
            if passed and lines and self.passes(item):  # Now warm, and without the tracer.
                self.traces[item] = Trace(time.process_time() - began, lines, list(self.bounds))
        self.judge_all()
        return True

    def tracer_into(self, lines):
        events = Counter()

        def trace(frame, *_):
            code = frame.f_code
            if code.co_filename not in self.files or events[id(code)] > TRACED_LINES:
                return None
            events[id(code)] += 1
            module = self.files[code.co_filename]
            lines.update([(module, None), (module, frame.f_lineno)])
            return trace

        return trace

    def judge_all(self):
        options = self.options
        self.killed_before = killed_in(options.resume) if options.resume else set()
        chosen = range(len(self.mutants))
        if options.sample:
            chosen = sorted(random.Random(0).sample(chosen, options.sample))
        print(f"\n{len(chosen)} of {len(self.mutants)} mutants, {len(self.traces)} tests")
        with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("fork")) as pool:
            for verdict, line in pool.map(judge, chosen, chunksize=20):
                self.verdicts[verdict] += 1
                print(verdict, line, flush=True)

    def judge(self, mutant):
        if str(mutant) in self.killed_before:
            return "killed", f"{mutant} by an earlier run"
        items = list(self.chosen(mutant))
        at, verdict = self.in_a_fork(mutant, items)
        if verdict != "killed":
            return verdict, f"{mutant}" + ("" if at is None else f" in {items[at].nodeid}")
        if at is None:
            return verdict, f"{mutant} by the import"
        killer = items[at]
        is_proven = any(kills[killer] for kills in self.kills.values())
        if not is_proven and self.in_a_fork(None, [killer])[1] == "killed":
            del self.traces[killer]  # It fails without the mutant too.
            return self.judge(mutant)
        for key in (mutant.module, mutant.statement):
            self.kills[key][killer] += 1
        return verdict, f"{mutant} by {killer.nodeid}"

    def chosen(self, mutant):
        """Proven killers first, and then the cheap tests of each kind, within the budget."""
        lines = range(mutant.old.lineno, mutant.old.end_lineno + 1)
        places = {(mutant.module, line) for line in ([None] if mutant.runs_on_import else lines)}
        reaching = [item for item, trace in self.traces.items() if trace.lines & places]
        turns, rank = Counter(), {}
        for item in sorted(reaching, key=lambda item: self.traces[item].seconds):
            kind, seconds = item.nodeid.partition("[")[0], self.traces[item].seconds + 0.01
            # A cross-check compares every number, so it gets more turns.
            turns[kind] += seconds / (4 if "crosscheck" in kind else 1)
            near, far = (self.kills[key][item] for key in (mutant.statement, mutant.module))
            rank[item] = -near, turns[kind] / (1 + far)
        left = self.options.budget
        for item in sorted(rank, key=rank.get):
            if self.traces[item].seconds <= left:
                left -= self.traces[item].seconds + 0.005
                yield item

    def in_a_fork(self, mutant, items):
        """The verdict, and the place among the items of the test that it rests on."""
        ours, theirs = multiprocessing.Pipe(duplex=False)
        if not (child := os.fork()):
            try:
                self.meet(mutant, items, theirs)
            finally:
                os._exit(0)
        theirs.close()
        last = None, "killed"
        try:
            while ours.poll(600):
                last = ours.recv()
        except EOFError:
            pass
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        return last

    def meet(self, mutant, items, pipe):
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        if mutant:
            mutant.plant()
            self.planted = mutant.module
        outcome = None, "survived"
        for at, item in enumerate(items):
            pipe.send((at, "killed"))
            signal.setitimer(signal.ITIMER_PROF, 3 + 5 * self.traces[item].seconds)
            if not self.passes(item):
                return
            pairs = zip(self.bounds, self.traces[item].bounds, strict=False)
            if any(now - ROUNDING * (1 + abs(now)) > before for now, before in pairs):
                outcome = at, "TIGHTER"
        pipe.send(outcome)


def judge(number):
    return HUNT.judge(HUNT.mutants[number])


def remembering(function):
    """The reference is slow and is not mutated, so each of its answers is computed once."""
    answers = {}

    @functools.wraps(function)
    def call(*arguments, **options):
        # It is handed the product's own stakes, which a mutant may change.
        if HUNT.planted == "drqi.confidence.bets":
            return function(*arguments, **options)
        key = joblib.hash((arguments, options))
        if key not in answers:
            answers[key] = pickle.dumps(function(*arguments, **options))
        return pickle.loads(answers[key])

    return call


def modules_under(name):
    module = import_module(name)
    inside = pkgutil.walk_packages(getattr(module, "__path__", []), f"{name}.")
    return [import_module(each.name) for each in inside if not each.ispkg] or [module]


def killed_in(log):
    lines = Path(log).read_text(encoding="utf-8").splitlines()
    found = (
        re.match(r"killed (.*?) by (tests/|an earlier run|the import)", line) for line in lines
    )
    return {match[1] for match in found if match}


def main():
    global HUNT  # Forked workers inherit it.
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=TARGETS, help="modules or packages")
    parser.add_argument("--tests", nargs="+", default=[f"tests/{name}" for name in SUITES.split()])
    parser.add_argument("--sample", type=int, metavar="N", help="a seeded sample; default: all")
    parser.add_argument("--budget", type=float, default=20, help="CPU seconds for one mutant")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--resume", metavar="LOG", help="keep an earlier run's kills")
    options = parser.parse_args()
    HUNT = hunt = Hunt(
        options, [module for name in options.targets for module in modules_under(name)]
    )
    flags = ["-q", "-s", "--tb=no", "--disable-plugin-autoload", "-p", "no:faulthandler"]
    pytest.main([*options.tests, *flags], plugins=[hunt])
    killed, total = hunt.verdicts["killed"], hunt.verdicts.total()
    print(f"killed {killed} of {total}; read the {hunt.verdicts['TIGHTER']} marked TIGHTER")
    sys.exit(not total)


if __name__ == "__main__":
    main()
