"""Equally likely positions, as R's ``sample`` draws them. All are 0-based.

The "Rounding" kind scales one uniform. The "Rejection" kind takes the top 16 bits of as many
words as it needs, keeps the low ceil(log2 n) bits, and tries again unless they are below n.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros
from numpy.typing import NDArray

from pyimpl.compiled import kernel
from pyimpl.rng.twister import BLOCK, POSITION, ROUNDING, Words, next_word, next_words, uniform

Positions = NDArray[np.int64]

# Up to here each try costs exactly one word.
_ONE_WORD = 2**15


@kernel
def _bits(n: int) -> int:
    return 64 - leading_zeros(np.int64(n - 1))  # type: ignore[call-arg]


@kernel(allocates=False)
def index(state: Words, n: int) -> int:
    """``sample.int(n, 1) - 1``, for n >= 1."""
    if state[ROUNDING]:
        u = uniform(state)
        if n >= 2**31:
            u = (math.floor(2.0**25 * u) + uniform(state)) / 2.0**25
        return int(n * u)
    while True:
        value = _random_bits(state, _bits(n))
        if value < n:
            return value


@kernel(allocates=False)
def _random_bits(state: Words, bits: int) -> int:
    value = next_word(state) >> 16
    if bits >= 16:
        value = (value << 16) | (next_word(state) >> 16)
    if bits >= 32:
        for _ in range(bits // 16 - 1):
            value = (value << 16) | (next_word(state) >> 16)
    return value & ((1 << bits) - 1)


@kernel
def _fill_below(state: Words, n: int, shrinks: np.bool_, out: Positions) -> None:
    """Draw each value below n, or if it ``shrinks`` below n, n - 1, ..., all of as many bits.

    A rejected value is overwritten, which is cheaper than a mispredicted branch.
    """
    bits, done = _bits(n), 0
    if state[ROUNDING]:
        for i in range(len(out)):
            out[i] = index(state, n - i if shrinks else n)
        return
    tries = np.empty(min(len(out), BLOCK), np.int64)
    while done < len(out):
        count = _fill_tries(state, bits, tries[: len(out) - done])
        for i in range(count):
            out[np.uint64(done)] = tries[i]
            done += tries[i] < (n - done if shrinks else n)


@kernel
def _fill_tries(state: Words, bits: int, tries: Positions) -> int:
    """``_random_bits`` at least once, and as often as fits the block of words; return how often."""
    mask, pairs = (1 << bits) - 1, min(len(tries), (BLOCK - int(state[POSITION])) // 2)
    if bits < 16:
        words = next_words(state, len(tries))
        for i in range(len(words)):
            tries[i] = (words[i] >> 16) & mask
        return len(words)
    if bits < 32 and pairs > 0:
        words = next_words(state, 2 * pairs)
        for i in range(pairs):
            tries[i] = ((words[2 * i] & 0xFFFF0000) | (words[2 * i + 1] >> 16)) & mask
        return pairs
    tries[0] = _random_bits(state, bits)
    return 1


@kernel
def fill_indices(state: Words, n: int, out: Positions) -> None:
    """``sample.int(n, len(out), replace = TRUE) - 1``."""
    _fill_below(state, n, np.bool_(False), out)


@kernel
def fill_counts(state: Words, size: int, counts: NDArray[np.float64]) -> None:
    """``tabulate(sample.int(n, size, replace = TRUE), n)``, where n is ``len(counts)``."""
    n = len(counts)
    mask = np.uint32((1 << _bits(n)) - 1)
    tally = np.zeros(mask + 1, np.uint32)
    if state[ROUNDING] or n > _ONE_WORD:
        for _ in range(size):
            tally[index(state, n)] += 1
    else:
        while size > 0:
            # Rejected values are tallied too, past the end of what is returned.
            words = next_words(state, size)
            for i in range(len(words)):
                tally[(words[i] >> np.uint32(16)) & mask] += 1
            for i in range(len(words)):
                size -= np.uint32((words[i] >> np.uint32(16)) & mask) < np.uint32(n)  # type: ignore[assignment]
    for i in range(n):
        counts[i] = tally[i]


@kernel
def fill_places(state: Words, n: int, out: Positions) -> None:
    """For each draw without replacement from n items, its place among those left."""
    done = 0
    while done < len(out):
        # A run needs the same number of bits throughout.
        left = n - done
        run = left - (1 << _bits(left)) // 2
        _fill_below(state, left, np.bool_(True), out[done : done + run])
        done += run


@kernel(allocates=False)
def take_places(remaining: NDArray[Any], places: Positions) -> None:
    """Replace each place by the item there. The last item left then fills the gap."""
    for i in range(len(places)):
        place = np.uint64(places[i])
        places[i] = remaining[place]
        remaining[place] = remaining[np.uint64(len(remaining) - 1 - i)]
