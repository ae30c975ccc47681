"""Nodes that are drawn together from a multivariate normal distribution."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pyimpl.design import checks, frames
from pyimpl.errors import ArgumentError
from pyimpl.simulate.nodes import Joint, Node, node

_ROUNDING = 2.0**-26


def normal_nodes(
    names: Sequence[str],
    *,
    mean: Sequence[Any] | None = None,
    sigma: Any = None,
    t: int | Iterable[int] | None = None,
) -> list[Node]:
    """Correlated normal nodes: simcausal's ``node(names, distr = "mvtnorm::rmvnorm")``.

    Each subject gets mean + S z, for standard normals z and the symmetric root S of ``sigma``,
    which is the identity by default. Each of ``mean`` is a parameter as in ``node``.

    >>> import pyimpl as pi
    >>> twins = normal_nodes(["X", "Y"], mean=[0, 5], sigma=[[1, 1], [1, 1]])
    >>> pi.sim(pi.DAG(twins), 2, rndseed=1).eval("Y - X").round(6).tolist()
    [5.0, 5.0]
    """
    size = len(names) if len(checks.shape(names, "names")) == 1 else 0
    if not size or len(set(names)) < size:
        raise ArgumentError(f"names must list distinct names of nodes; got {names!r}")
    if mean is not None and checks.shape(mean, "mean") != (size,):
        raise ArgumentError(f"mean must hold one value for each of {size} nodes")
    names = list(names)
    means = [0] * size if mean is None else list(mean)
    for each in means:
        if not (isinstance(each, str) or callable(each)):
            checks.number(each, "each mean")
    root = np.eye(size) if sigma is None else _symmetric_root(sigma, size)
    times = list(t) if isinstance(t, Iterable) else t
    return [
        replace(
            node(name, "rconst", t=times, const=means[j]),
            joint=Joint(names[0], root[j]),
        )
        for j, name in enumerate(names)
    ]


def _symmetric_root(sigma: Any, size: int) -> frames.Floats:
    if checks.shape(sigma, "sigma") != (size, size):
        raise ArgumentError(f"sigma must be {size} by {size}; got {np.shape(sigma)}")
    covariance = frames.numeric(np.ravel(sigma), "sigma").reshape(size, size)
    values, vectors = np.linalg.eigh(covariance)
    if max(np.abs(covariance - covariance.T).max(), -values[0]) > _ROUNDING * values[-1]:
        raise ArgumentError("sigma must be symmetric and positive semidefinite")
    return (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
