"""Triangulation of causal estimators."""
