"""Formats of particular instruments and programs."""
