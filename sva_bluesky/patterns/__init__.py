"""Frames and files to patterns."""
