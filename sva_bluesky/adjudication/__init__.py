"""Which suggestion may run, as pure rules."""

from .rules import Adjudicator, Proposal, Verdict

__all__ = ["Adjudicator", "Proposal", "Verdict"]
