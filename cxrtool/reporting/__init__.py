"""Figures, tables and pages, from test scores."""
