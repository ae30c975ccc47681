"""Bootstrap and Monte Carlo runs."""
