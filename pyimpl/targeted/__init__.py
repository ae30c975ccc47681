"""Targeted maximum likelihood estimation."""
