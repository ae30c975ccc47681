"""Checks of users' own R and Python scripts."""
