"""How often each arc is learned from bootstrap samples, and the network of the frequent ones."""

from __future__ import annotations

import inspect
import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyimpl.design import checks
from pyimpl.errors import ArgumentError, DataWarning
from pyimpl.estimates import Displayed, Floats, frozen
from pyimpl.learners import orderings
from pyimpl.models.brent import minimize_on_interval
from pyimpl.network.graphs import Learning, Network, arc_frame
from pyimpl.network.patterns import Matrix, Pattern, equivalence_class
from pyimpl.network.pc import prepare
from pyimpl.network.variables import read_variables
from pyimpl.rng.indices import fill_counts
from pyimpl.rng.stream import Seed, as_stream

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_R_ALGORITHMS = (
    *("gs", "iamb", "fast.iamb", "inter.iamb", "iamb.fdr", "mmpc", "si.hiton.pc", "hpc"),
    *("hc", "tabu", "rsmax2", "mmhc", "h2pc", "chow.liu", "aracne"),
)
_EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False, repr=False)
class ArcStrengths(Displayed):
    """``strength[i, j]`` is the share of samples that link nodes i and j.

    ``direction[i, j]`` is the share of those in which the arc runs from i to j; an undirected
    edge counts half. ``n_conflicts`` counts the samples with contradictory v-structures.
    """

    nodes: tuple[str, ...]
    strength: Floats
    direction: Floats
    threshold: float
    replicates: int
    n_conflicts: int
    n_incomplete: int
    illegal: Matrix
    like_r: bool

    def to_frame(self) -> pd.DataFrame:
        """R's table: ``from``, ``to``, ``strength`` and ``direction`` for every ordered pair."""
        return self._rows(~np.eye(len(self.nodes), dtype=bool))

    def plot(self, threshold: float | None = None, *, ax: Axes | None = None) -> Axes:
        """Draw the averaged network, with stronger arcs thicker."""
        from pyimpl.plots.network import plot_network

        return plot_network(averaged_network(self, threshold=threshold), (), self.strength, ax)

    def _rows(self, chosen: Matrix) -> pd.DataFrame:
        return arc_frame(self.nodes, chosen, strength=self.strength, direction=self.direction)

    def _heading(self) -> str:
        return f"Arc strengths from {self.replicates} bootstrap samples"

    def _table(self) -> pd.DataFrame:
        shown = (self.direction > 0.5) | np.triu(self.direction == 0.5)
        return self._rows(shown).sort_values("strength", ascending=False, kind="stable")

    def _notes(self) -> Sequence[str]:
        return [f"threshold = {self.threshold:g}"]


def boot_strength(
    data: Any,
    *,
    r: int = 200,
    m: int | None = None,
    algorithm: str = "pc.stable",
    algorithm_args: Mapping[str, Any] | None = None,
    cpdag: bool = True,
    shuffle: bool = True,
    seed: Seed = None,
    like_r: bool = False,
    **others: Any,
) -> ArcStrengths:
    """Learn a network from each of ``r`` samples of ``m`` rows, and count the arcs.

    The call is bnlearn's ``boot.strength(data, R, algorithm = "pc.stable")``, on R's stream
    (Friedman, Goldszmidt and Wyner 1999, Data analysis with Bayesian networks: a bootstrap
    approach).

    Args:
        algorithm_args: Options of ``pc_stable``.
        cpdag: Count each network's equivalence class.
        shuffle: Permute the columns in each sample, since directions depend on their order.

    >>> from pyimpl.datasets import load
    >>> boot_strength(load("marks"), r=20, seed=1).to_frame().shape
    (20, 4)
    """
    checks.no_others("boot_strength", others)
    checks.choice(algorithm, "algorithm", ["pc.stable", "pc_stable"], r_only=_R_ALGORITHMS)
    if not isinstance(algorithm_args, Mapping | None):
        raise ArgumentError("algorithm_args must be a dictionary of options of pc_stable")
    options = {str(key).replace(".", "_"): value for key, value in (algorithm_args or {}).items()}
    known = list(inspect.signature(prepare).parameters)[1:]
    checks.no_others("pc_stable", {key: None for key in options if key not in known})
    variables = read_variables(data)
    learner = prepare(variables, **{"like_r": like_r, **options})
    r, m = checks.count(r, "r"), variables.n if m is None else checks.count(m, "m", minimum=4)
    cpdag, shuffle = checks.flag(cpdag, "cpdag"), checks.flag(shuffle, "shuffle")
    stream, size = as_stream(seed), len(variables.names)
    votes, weights, conflicts = np.zeros((size, size)), np.empty(variables.n), 0
    for _ in range(r):
        fill_counts(stream.state, m, weights)
        order = stream.sample_indices(size, size) if shuffle else np.arange(size)
        amat, _, refused = learner.learn(weights, order.tolist())
        shuffled = np.ix_(order, order)
        if cpdag and not learner.undirected:
            amat = equivalence_class(amat, learner.forbidden[shuffled])
        votes[shuffled] += amat - 0.5 * (amat & amat.T)
        conflicts += bool(refused)
    if learner.like_r:
        # R adds the two rounded shares, which can lift 0.95 just above a threshold of 0.95.
        votes /= r
        strength = np.where(votes + votes.T > 1 - math.sqrt(_EPSILON), 1, votes + votes.T)
    else:
        strength = (votes + votes.T) / r
    direction = votes / np.where(strength > 0, votes + votes.T, 1)
    return ArcStrengths(
        variables.names,
        frozen(strength),
        frozen(direction),
        _threshold(strength[~np.eye(size, dtype=bool)], learner.like_r),
        r,
        conflicts,
        variables.n_incomplete,
        frozen(variables.illegal(), bool),
        learner.like_r,
    )


def _threshold(strengths: Floats, like_r: bool) -> float:
    """The quantile at the share t of absent arcs that minimises the integral of |F(x) - t|.

    That share is F(1/2), for the distribution F of the strengths (Scutari and Nagarajan 2013).
    R searches for it numerically, and takes the next strength whenever it lands just above.
    """
    if not like_r:
        return float(strengths[strengths <= 0.5].max(initial=0))
    ordered, knots = np.sort(strengths), np.unique([0, *strengths, 1])
    heights = np.searchsorted(ordered, knots[:-1], side="right") / len(ordered)

    def distance(share: float) -> float:
        return math.fsum(np.diff(knots) * np.abs(heights - share))

    found = minimize_on_interval(distance, 0, 1, absolute=_EPSILON**0.25, relative=_EPSILON**0.5)
    share = min((found, 1, 0), key=distance)
    return float(ordered[max(math.ceil(share * len(ordered)) - 1, 0)])


def averaged_network(
    strength: ArcStrengths, *, threshold: float | None = None, like_r: bool | None = None
) -> Network:
    """The arcs stronger than ``threshold``, each in its commoner direction.

    The call is bnlearn's ``averaged.network(strength, threshold)``. The default threshold is that
    of Scutari and Nagarajan (2013), On identifying significant edges in graphical models of
    molecular networks. Of arcs that form a cycle, the weakest is left out with a warning.
    ``like_r`` defaults to that of the strengths.

    >>> from pyimpl.datasets import load
    >>> strength = boot_strength(load("marks"), r=50, seed=1)
    >>> averaged_network(strength, threshold=0.75).nbr("MECH")
    ('VECT',)
    """
    if not isinstance(strength, ArcStrengths):
        raise ArgumentError(f"strength must come from boot_strength; got {type(strength).__name__}")
    level = strength.threshold if threshold is None else threshold
    level = checks.probability(level, "threshold", strict=False)
    shares, names = strength.strength, strength.nodes
    chosen = ((shares > level) | (shares == 1)) & (strength.direction >= 0.5)
    as_r = strength.like_r if like_r is None else checks.flag(like_r, "like_r")
    amat = _weakest_first(chosen, shares) if as_r else _strongest_first(chosen, shares)
    if dropped := [f"{names[a]} -> {names[b]}" for a, b in np.argwhere(chosen & ~amat)]:
        message = f"arcs that would close a cycle were left out: {'; '.join(dropped)}"
        warnings.warn(message, DataWarning, stacklevel=2)
    learning = Learning("averaged", threshold=level, n_incomplete=strength.n_incomplete)
    return Network(names, amat, learning, strength.illegal, strength.illegal)


def _strongest_first(chosen: Matrix, shares: Floats) -> Matrix:
    pattern, one_way = Pattern(chosen & chosen.T), chosen & ~chosen.T
    for tail, head in np.argwhere(one_way)[np.argsort(-shares[one_way], kind="stable")].tolist():
        if not pattern.leads(head, tail):
            pattern.direct(tail, head)
    return pattern.matrix()


def _weakest_first(chosen: Matrix, shares: Floats) -> Matrix:
    """R's way: a cycle loses its strongest arc, and undirected edges count as paths."""
    if (chosen == chosen.T).all():
        return chosen
    keys = np.empty(chosen.sum(), np.uint64)
    orderings.sorted_keys(shares[chosen], orderings.quick_sort, keys)
    paths, amat = Pattern(chosen & False), chosen & False
    for tail, head in np.argwhere(chosen)[keys.astype(np.uint32)].tolist():
        paths.parents[tail].discard(head)
        if not paths.leads(head, tail):
            amat[tail, head] = True
            paths.parents[head].add(tail)
        if amat[head, tail]:
            paths.parents[tail].add(head)
    return amat
