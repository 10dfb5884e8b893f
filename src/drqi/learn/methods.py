"""The table of methods. Each module is imported only when its method is used."""

from dataclasses import dataclass
from importlib import import_module

from drqi.confidence.budget import Budget
from drqi.learn.task import Learned, Task


@dataclass(frozen=True)
class Method:
    """`function` in `module` takes `arguments` and then the task; `options` are its own."""

    module: str
    options: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()
    function: str = "learn"

    @property
    def keeps_unknown(self) -> bool:
        """Whether it can use rows whose next state is unknown."""
        return self.module in ("likelihood", "drqi")

    def learn(self, task: Task, budget: Budget) -> Learned:
        run = getattr(import_module(f"drqi.learn.{self.module}"), self.function)
        learned: Learned = run(*self.arguments, task, budget)
        return learned


METHODS = {
    "likelihood": Method("likelihood"),
    "tv": Method("drqi", ("radius_scale",), ("tv",)),
    "wasserstein": Method("drqi", ("radius_scale", "metric"), ("wasserstein",)),
    "kl": Method("drqi", ("radius_scale",), ("kl",)),
    "chi2": Method("drqi", ("radius_scale",), ("chi2",)),
    "interval": Method("drqi", ("radius_scale",), ("interval",)),
    "evi": Method("evi"),
    "clone": Method("clone"),
    "vi-lcb": Method("vi_lcb", ("penalty_constant", "split")),
    "vi-lcb-bernstein": Method("vi_lcb_bernstein", ("penalty_constant",)),
    "drvi": Method("drvi", ("sigma",)),
    "drvi-lcb": Method("drvi", ("sigma", "penalty_constant"), function="learn_with_penalty"),
    "lm-drqi": Method("linear", ("features", "form", "theta", "radius_scale")),
}
