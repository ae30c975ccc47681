"""Data simulation."""
