"""The Mersenne Twister (Matsumoto and Nishimura, 1998) as R seeds it, and its uniforms.

A state is one uint32 array: the 624 words of the recurrence, the same words tempered for output,
the position of the next one, and the sample kind. Tempering a whole block at once vectorises.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyimpl.compiled import kernel

Words = NDArray[np.uint32]

BLOCK = 624
POSITION = 2 * BLOCK
ROUNDING = POSITION + 1
STATE_SIZE = ROUNDING + 1

_LAG = 397
# R never returns 0: a word of zero stands for half of 1 / (2^32 - 1).
_SMALLEST = 0.5 * 2.328306437080797e-10


@kernel
def reseed(state: Words, seed: int) -> None:
    """``set.seed(seed)``: the words are a congruential sequence, less its first 51 values."""
    value = seed & 0xFFFFFFFF
    for i in range(-51, BLOCK):
        value = (69069 * value + 1) & 0xFFFFFFFF
        if i >= 0:
            state[i] = value
    state[POSITION] = BLOCK


@kernel
def _successor(word: np.uint32, following: np.uint32, lagged: np.uint32) -> np.uint32:
    joined = np.uint32((word & np.uint32(0x80000000)) | (following & np.uint32(0x7FFFFFFF)))
    feedback = np.uint32(0x9908B0DF) if joined & np.uint32(1) else np.uint32(0)
    return np.uint32(lagged ^ (joined >> np.uint32(1)) ^ feedback)


@kernel(allocates=False)
def _twist(state: Words) -> None:
    for i in range(BLOCK - _LAG):
        state[i] = _successor(state[i], state[i + 1], state[i + _LAG])
    for i in range(_LAG - 1):
        at = i + (BLOCK - _LAG)
        state[at] = _successor(state[at], state[at + 1], state[i])
    state[BLOCK - 1] = _successor(state[BLOCK - 1], state[0], state[_LAG - 1])


@kernel(allocates=False)
def temper(state: Words) -> None:
    """Derive the output words from those of the recurrence."""
    for i in range(BLOCK):
        word = state[i]
        word = np.uint32(word ^ (word >> np.uint32(11)))
        word = np.uint32(word ^ ((word << np.uint32(7)) & np.uint32(0x9D2C5680)))
        word = np.uint32(word ^ ((word << np.uint32(15)) & np.uint32(0xEFC60000)))
        state[BLOCK + i] = word ^ (word >> np.uint32(18))


@kernel(allocates=False)
def _refill(state: Words) -> None:
    _twist(state)
    temper(state)
    state[POSITION] = 0


@kernel(allocates=False)
def next_word(state: Words) -> Any:
    """The next 32 bits."""
    if state[POSITION] >= BLOCK:
        _refill(state)
    position = state[POSITION]
    state[POSITION] = position + 1
    return np.int64(state[np.uint64(BLOCK + position)])


@kernel
def next_words(state: Words, most: int) -> Words:
    """Consume between 1 and ``most`` words. The view is valid until the next draw."""
    if state[POSITION] >= BLOCK:
        _refill(state)
    start: Any = np.int64(state[POSITION])
    stop = min(BLOCK, start + most)
    state[POSITION] = stop
    return state[BLOCK + start : BLOCK + stop]


@kernel
def as_uniform(word: Any) -> float:
    """The uniform that a word stands for."""
    return max(word * 2.0**-32, _SMALLEST)


@kernel(allocates=False)
def uniform(state: Words) -> float:
    """One draw of ``runif``."""
    return as_uniform(np.uint32(next_word(state)))


@kernel
def fill_uniform(state: Words, out: NDArray[np.float64]) -> None:
    """``runif(len(out))``."""
    done = 0
    while done < len(out):
        words = next_words(state, len(out) - done)
        target = out[done:]
        for i in range(len(words)):
            target[i] = as_uniform(words[i])
        done += len(words)


@kernel
def skip(state: Words, count: int) -> None:
    """Pass over ``count`` uniforms without computing them."""
    position = state[POSITION] + count
    if position > BLOCK:
        while position > BLOCK:
            _twist(state)
            position -= BLOCK
        temper(state)
    state[POSITION] = position
