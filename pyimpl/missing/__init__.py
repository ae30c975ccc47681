"""Amputation, multiple imputation and pooling."""
