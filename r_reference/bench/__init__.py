"""Timing of pairs, tables and whole commands, for ``rparity bench``."""
