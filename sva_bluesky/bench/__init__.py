"""Repeated runs of strategies on samples whose truth is known."""
