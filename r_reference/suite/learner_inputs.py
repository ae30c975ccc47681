"""The data that the learners are checked on."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from pyimpl import datasets
from r_reference import Case
from r_reference.pairs import Values
from r_reference.strategies import SCALINGS, WEIGHTINGS, cohort, seeds

Options = Mapping[str, Any]
Maker = Callable[[], Case]
FAMILIES = ("binomial", "gaussian")
_COVARIATES = ("treat", "x", "z", "age", "flag", "time")
_NEW_ROWS = 12
EXTRAS = ("none", "constant", "copy")


def held_out(
    name: str, y: Any, x: pd.DataFrame, family: str, options: Options, weights: Any = None
) -> dict[str, Any]:
    """Train on all but the first rows, and predict for those."""
    x = x.astype(float).reset_index(drop=True)
    weights = np.ones(len(x)) if weights is None else np.asarray(weights, float)
    return {
        "name": name,
        "y": np.asarray(y, float)[_NEW_ROWS:],
        "x": x[_NEW_ROWS:].reset_index(drop=True),
        "newx": x[:_NEW_ROWS],
        "family": family,
        "weights": weights[_NEW_ROWS:],
        "seed": 1,
        "options": dict(options),
    }


def simulated(
    name: str,
    seed: int,
    n: int,
    family: str,
    options: Options,
    *,
    columns: int = len(_COVARIATES),
    extra: str = "none",
    coarse: bool = False,
    **awkward: Any,
) -> Values:
    """``extra`` adds the constant column that tmle passes, a copy of another column, or factors.

    "factors" are common enough for a regression; "levels" are those of ``_awkward_factors``.
    ``coarse`` rounds a continuous outcome to whole numbers, so that many cuts tie.
    """
    data = cohort(seed, n + _NEW_ROWS, **awkward)
    x = data[list(_COVARIATES[:columns])].astype(float)
    y = data["y"] if family == "binomial" else data["score"] + np.abs(data["z"]) * data["treat"]
    is_constant_or_copy = extra in ("constant", "copy")
    if is_constant_or_copy:
        x.insert(0, "extra", 1.0 if extra == "constant" else 2 * x["treat"])
    inputs = held_out(name, y.round() if coarse else y, x, family, options, data["w"])
    if is_constant_or_copy:
        inputs["newx"] = inputs["newx"].assign(extra=0.0)
    if extra == "factors":
        bands = 3 * data["z"].to_numpy().argsort(kind="stable").argsort() // len(data)
        for label, codes in (("band", bands), ("turn", np.arange(len(data)) % 3)):
            factor = pd.Categorical.from_codes(codes, ["b", "c", "a"])
            inputs["x"].insert(1, label, factor[_NEW_ROWS:])
            inputs["newx"].insert(1, label, factor[:_NEW_ROWS])
    if extra == "levels":
        for place, (label, factor) in enumerate(_awkward_factors(data, seed).items()):
            # R's regression forest fails on an ordered factor.
            if (label, name, family) != ("grade", "SL.randomForest", "gaussian"):
                inputs["x"].insert(min(place, 2), label, factor[_NEW_ROWS:])
                inputs["newx"].insert(min(place, 2), label, factor[:_NEW_ROWS])
    if extra == "levels" and name == "SL.rpart":
        # New combinations of values reach nodes that never saw their level.
        shifts = enumerate(inputs["x"].items())
        inputs["newx"] = pd.DataFrame({key: x.array[np.roll(x.index, j)] for j, (key, x) in shifts})
    return inputs | {"seed": seed}


def _awkward_factors(data: pd.DataFrame, seed: int) -> dict[str, Any]:
    """Factors that go with the outcomes and each other, in an order that depends on the seed.

    ``town`` has 9 to 14 levels, some rare and one only among the new rows; ``grade`` is ordered.
    """
    random = np.random.RandomState(seed ^ 2)
    signal = data["score"].to_numpy() + 2 * data["y"].to_numpy()

    def graded(count: int, noise: float) -> Any:
        noisy = signal + noise * random.normal(size=len(data))
        return count * (noisy.argsort(kind="stable").argsort() / len(data)) ** 1.5 // 1

    count = 8 + seed % 6
    town = random.permutation(count)[graded(count, 1.5).astype(int)]
    town[:2] = count
    coded = {
        "town": (town, count + 1),
        "grade": (graded(7, 1.5), 7),
        "ward": (1 + graded(4, 1.0), 5),
        "sex": (graded(2, 3.0), 2),
    }
    factors: dict[str, Any] = {"lone": graded(2, 3.0) == 1}
    for label, (codes, size) in coded.items():
        levels = list(ascii_lowercase[:size])
        factors[label] = pd.Categorical.from_codes(codes.astype(int), levels, label == "grade")
    return {label: factors[label] for label in random.permutation(list(factors)).tolist()}


def drawn(
    names: Sequence[str],
    options: st.SearchStrategy[Options] | None = None,
    rows: tuple[int, int] = (50, 130),
    weightings: Sequence[str] = (*WEIGHTINGS, "zeros"),
    extras: Sequence[str] = EXTRAS,
) -> st.SearchStrategy[Values]:
    return st.builds(
        simulated,
        st.sampled_from(names),
        seeds(),
        st.integers(*rows),
        st.sampled_from(FAMILIES),
        st.just({}) if options is None else options,
        columns=st.integers(2, len(_COVARIATES)),
        extra=st.sampled_from(extras),
        coarse=st.booleans(),
        scaling=st.sampled_from(list(SCALINGS)),
        ties=st.booleans(),
        weighting=st.sampled_from(weightings),
    )


def standard_cases(names: Sequence[str], options: Options, *more: Maker) -> list[Case]:
    births = datasets.load("birthwt").sample(frac=1, random_state=np.random.RandomState(1))
    mothers = births[["age", "lwt", "smoke", "ptl", "ht", "ui"]]
    air = datasets.load("airquality").dropna()
    cases = [make() for make in more]
    for name in names:
        inputs = {
            "birthwt": held_out(name, births["low"], mothers, "binomial", options),
            "ozone": held_out(
                name, air["Ozone"], air.iloc[:, 1:5], "gaussian", options, air["Day"]
            ),
            "weighted": simulated(
                name, 3, 120, "binomial", options, extra="constant", weighting="skewed"
            ),
        }
        suffix = f"-{name}" if len(names) > 1 else ""
        cases += [Case(label + suffix, values) for label, values in inputs.items()]
    return cases


def varied(id: str, name: str, family: str, shape: Options | None = None, **options: Any) -> Maker:
    """A case with some options moved, and with ``shape`` for the arguments of ``simulated``."""
    chosen: Options = {"seed": 5, "n": 150, **(shape or {})}
    return lambda: Case(id, simulated(name, family=family, options=options, **chosen))


def beyond_strong_rule() -> Case:
    """So many correlated columns that one which the strong rule sets aside must enter after all."""
    random = np.random.RandomState(205)
    x = (random.normal(size=(72, 3)) @ random.normal(size=(3, 12))).round(1)
    x += 0.3 * random.normal(size=x.shape).round(1)
    y = random.logistic(size=72) < 3 * (x[:, 0] - x[:, 1] + x[:, 2] - x[:, 3]) / x.std()
    frame = pd.DataFrame(x.round(2)).add_prefix("v")
    return Case("beyond-strong-rule", held_out("SL.glmnet", y, frame, "binomial", {"nfolds": 4}))


def many_values() -> Case:
    """A spline's knots grow by another rule at 200, 800 and 3,200 distinct values."""
    k = np.arange(3300.0) * 7 % 3301
    x = pd.DataFrame({"large": 1237 * k, "fewer": k % 1000, "fewest": k % 301})
    return Case("many-values", held_out("SL.gam", k // 500 % 3, x, "gaussian", {}))


def rare_class() -> Case:
    """Some resamples hold one class, and some trees draw only the constant column."""
    x = pd.DataFrame({"same": 1.0, "x": np.arange(22.0) % 7})
    y = np.isin(np.arange(22), [14])
    return Case("rare-class", held_out("SL.randomForest", y, x, "binomial", {"ntree": 30}))


def proportions(name: str) -> Maker:
    def make() -> Case:
        inputs = simulated(name, 8, 90, "gaussian", {})
        return Case(
            "proportions", {**inputs, "y": 1 / (1 + 9 ** -inputs["y"]), "family": "binomial"}
        )

    return make


def light_weights() -> Case:
    inputs = simulated("SL.rpart", 2, 100, "binomial", {})
    return Case("weights-sum-to-one", {**inputs, "weights": inputs["weights"] / 100})


def diverging() -> Case:
    return Case(
        "diverging", simulated("SL.glm.interaction", 46, 50, "binomial", {}, weighting="skewed")
    )


def knife_edge() -> Case:
    awkward: Options = {"columns": 2, "scaling": "year", "ties": True, "weighting": "zeros"}
    return Case("knife-edge", simulated("SL.gam", 4908187, 50, "gaussian", {}, **awkward))


def copied_column() -> Case:
    return Case("copied-column", simulated("SL.glmnet", 53, 50, "gaussian", {}, extra="copy"))


def with_factors(name: str, **options: Any) -> Case:
    return Case("factors", simulated(name, 1, 150, "gaussian", options, columns=2, extra="factors"))


def with_levels(name: str, options: Options, *variants: tuple[int, str, str]) -> list[Maker]:
    """A case of ``_awkward_factors`` for each seed, family and weighting."""

    def make(seed: int, family: str, weighting: str) -> Case:
        shape: Options = {"columns": 2, "extra": "levels", "weighting": weighting}
        inputs = simulated(name, seed, 100, family, options, **shape)
        return Case(f"levels-{family}-{seed}", inputs)

    return [partial(make, *variant) for variant in variants]


def recoded(id: str, name: str, recode: Callable[[pd.Series], pd.Series], **options: Any) -> Maker:
    """The case of ``with_factors``, with its factor ``band`` in another form."""

    def make() -> Case:
        inputs = simulated(name, 1, 60, "gaussian", options, columns=2, extra="factors")
        frames = {
            key: inputs[key].assign(band=recode(inputs[key]["band"])) for key in ("x", "newx")
        }
        return Case(id, {**inputs, **frames})

    return make


def empty_cell(name: str) -> Case:
    """No training row has the first new row's pair of levels, so the contrasts decide its mean."""
    inputs = simulated(name, 1, 90, "gaussian", {}, columns=1, extra="factors")
    for frame in (inputs["x"], inputs["newx"]):
        frame["band"] = frame["band"].cat.as_ordered()
        frame["turn"] = frame["turn"].cat.set_categories(list("xbca"))
    x, first = inputs["x"], inputs["newx"].iloc[0]
    kept = ((x["band"] != first["band"]) | (x["turn"] != first["turn"])).to_numpy()
    y = inputs["y"] + 2 * (x["band"].cat.codes * x["turn"].cat.codes).to_numpy()
    rows = {"x": x[kept].reset_index(drop=True), "y": y[kept], "weights": inputs["weights"][kept]}
    return Case("empty-cell", {**inputs, **rows})


def sparse_table() -> Case:
    """So many products are aliased that their order decides which are kept."""
    inputs = simulated("SL.glm.interaction", 2, 40, "gaussian", {}, columns=2, extra="levels")
    frames = {key: inputs[key][["ward", "x", "grade", "sex"]] for key in ("x", "newx")}
    return Case("sparse-table", {**inputs, **frames})


def one_new_level(band: pd.Series) -> pd.Series:
    is_new = (band.index == 0) & (len(band) == _NEW_ROWS)
    return band.cat.add_categories("d").mask(is_new, "d")


def five_levels(band: pd.Series) -> pd.Series:
    return pd.Series(pd.Categorical.from_codes(band.index % 5, list("abcde")))


def five_ordered_levels_of_six(band: pd.Series) -> pd.Series:
    return five_levels(band).cat.set_categories(list("abxcde"), ordered=True)


def one_word_among_new_rows(band: pd.Series) -> pd.Series:
    return pd.Series(["c"] * _NEW_ROWS) if len(band) == _NEW_ROWS else band.astype(str)


def first_factor_is_binary(inputs: Values, _outputs: Values) -> bool:
    factors = inputs["x"].select_dtypes(["category", "bool"])
    return factors.shape[1] > 0 and factors.iloc[:, 0].nunique() == 2


def few_values() -> Case:
    """Nodes of one value have no gainful cut, which is where R's forest takes in stray rows."""
    return Case(
        "few-values", simulated("SL.randomForest", 6, 150, "gaussian", {"ntree": 200}, coarse=True)
    )
