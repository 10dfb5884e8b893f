from . import (
    fast as fast,
    proofs_checks as proofs_checks,
    reference as reference,
    testing as testing,
)
from .core.balls import (
    KL as KL,
    L2 as L2,
    TV as TV,
    Ball as Ball,
    ChiSquare as ChiSquare,
    Contamination as Contamination,
    CVaR as CVaR,
    Interval as Interval,
    Likelihood as Likelihood,
    LInf as LInf,
    Wasserstein as Wasserstein,
)
from .core.errors import InputError as InputError, SolverError as SolverError
from .core.extremum import Extremum as Extremum
from .core.log import Log as Log
from .core.mdp import MDP as MDP
from .core.objectives import Reach as Reach, RewardUntil as RewardUntil
from .core.policy import AS_LOGGED as AS_LOGGED
from .core.rectangular import SRectangular as SRectangular
from .core.solution import Solution as Solution
from .fast import (
    bellman as bellman,
    best_case as best_case,
    evaluate as evaluate,
    solve as solve,
    worst_case as worst_case,
)
from .io.logs import read_log as read_log, scan_log as scan_log
from .io.models import from_gymnasium as from_gymnasium, read_model as read_model
from .learn.certify import certify as certify
from .learn.checks.findings import Check as Check
from .learn.fit import fit as fit
from .learn.loading import load as load
from .learn.results import Certificate as Certificate, Fit as Fit
from .simulate.sampling import sample as sample

__version__: str
