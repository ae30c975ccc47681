"""Matching, weighting and balance."""
