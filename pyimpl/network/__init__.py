"""Bayesian network learning."""
