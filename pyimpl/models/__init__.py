"""Regression models and their covariances."""
