"""Which suggestion may run, as pure rules."""

from .rules import Adjudicator, Proposal, Verdict, reverses

__all__ = ["Adjudicator", "Proposal", "Verdict", "reverses"]
