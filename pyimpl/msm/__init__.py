"""Continuous-time marginal structural models."""
