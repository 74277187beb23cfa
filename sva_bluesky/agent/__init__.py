"""Joins the parts: settings, the loop, the journal and `explore`."""
