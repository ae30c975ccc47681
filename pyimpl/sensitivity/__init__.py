"""Sensitivity to unmeasured confounding."""
