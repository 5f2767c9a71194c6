"""Filling the gaps in readings, with no model. docs/fill.md has the method."""
