"""A link's means or slopes alone, for long vectors."""

from __future__ import annotations

import numpy as np

from pyimpl.compiled import kernel
from pyimpl.estimates import Floats, read_only
from pyimpl.models.links import IDENTITY, fill_means

_BLOCK = 1024


def means(link: int, eta: Floats) -> Floats:
    """The inverse link; for the identity, ``eta`` itself."""
    return eta if link == IDENTITY else _filled(link, read_only(eta), True, np.empty(len(eta)))


def mean_slopes(link: int, eta: Floats) -> Floats:
    """The derivative of the inverse link."""
    return _filled(link, read_only(eta), False, np.empty(len(eta)))


@kernel
def _filled(link: int, eta: Floats, wants_means: bool, out: Floats) -> Floats:
    unwanted = np.empty(_BLOCK)
    for low in range(0, len(eta), _BLOCK):
        here = out[low : low + _BLOCK]
        mu, slope = (here, unwanted) if wants_means else (unwanted, here)
        fill_means(link, eta[low : low + _BLOCK], mu, slope)
    return out
