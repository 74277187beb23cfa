"""Which suggestion may run, and which runs next. The rules are pure: no I/O, threads or clock."""

from .limits import Limits, PlanCheck, reverses
from .proposal import OWN, Proposal, Verdict
from .turns import Turns

__all__ = ["OWN", "Limits", "PlanCheck", "Proposal", "Turns", "Verdict", "reverses"]
