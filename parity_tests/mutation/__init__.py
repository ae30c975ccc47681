"""Plants faults in pyimpl at random, and counts how many ``rparity verify`` catches."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
