"""Patterns as mixtures of phases whose peaks move."""
