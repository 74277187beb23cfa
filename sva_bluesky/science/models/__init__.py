"""Gaussian processes and other models of the signal and of the outcomes."""
