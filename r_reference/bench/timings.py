"""What a benchmark measured, and the targets that it is held to."""

from __future__ import annotations

from dataclasses import dataclass, field

PEER_TARGET = 2.0
GROWTH_FACTOR = 10
TIME_GROWTH_LIMIT, MEMORY_GROWTH_LIMIT = 13.0, 11.0


@dataclass(frozen=True)
class Timing:
    """Median CPU seconds on one thread. ``problem`` says why there are none.

    Only a declared benchmark has a target. A table that R has no code for has no time in R.
    """

    name: str
    size: int | None
    target: float | None
    python_seconds: float | None = None
    r_seconds: float | None = None
    python_peak_bytes: int | None = None
    r_peak_bytes: int | None = None
    peer_seconds: dict[str, float] = field(default_factory=dict)
    peers_not_run: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problem: str = ""

    @property
    def ratio(self) -> float | None:
        return (
            self.r_seconds / self.python_seconds if self.r_seconds and self.python_seconds else None
        )

    @property
    def fastest_peer(self) -> tuple[str, float] | None:
        """The fastest correct peer, and its time as a multiple of the port's."""
        if not (self.peer_seconds and self.python_seconds):
            return None
        name = min(self.peer_seconds, key=self.peer_seconds.__getitem__)
        return name, self.peer_seconds[name] / self.python_seconds

    @property
    def met(self) -> bool | None:
        if self.target is None:
            return None
        beats_peers = self.fastest_peer is None or self.fastest_peer[1] >= PEER_TARGET
        return self.ratio is not None and self.ratio >= self.target and beats_peers


@dataclass(frozen=True)
class Growth:
    """The port's time and peak memory at ten times ``size``, as multiples of those at ``size``."""

    name: str
    size: int
    seconds: float
    time: float
    memory: float

    @property
    def met(self) -> bool:
        return self.time <= TIME_GROWTH_LIMIT and self.memory <= MEMORY_GROWTH_LIMIT


@dataclass(frozen=True)
class Wait:
    """The median wall time of a job that a user waits for."""

    name: str
    seconds: float
