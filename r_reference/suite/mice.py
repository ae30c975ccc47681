"""mice's imputations, seed for seed, and the proportional-odds fit behind one of its methods."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import pyimpl as pi
from r_reference.pairs import Benchmark, Case, Condition, Dataset, Pair, Values
from r_reference.strategies import SCALINGS, seeds
from r_reference.suite.common import as_polars, tool
from r_reference.suite.restated import restatable
from r_reference.tolerances import Close, Exact

_KINDS = ("number", "count", "binary", "logical", "nominal", "ordinal")
_NUMBERS = ["number"] * 8 + ["count"] * 2
_MIXTURE = ["number"] * 5 + ["count", "binary", "binary", "nominal", "ordinal"]
_DEFAULT_METHODS = [
    ["pmm", "logreg", "polyreg", "polr"],
    ["norm", "logreg", "polyreg", "polr"],
    ["pmm", "pmm", "polyreg", "polr"],
    ["norm", "pmm", "pmm", "pmm"],
]


def incomplete(
    seed: int,
    n: int,
    kinds: Sequence[str],
    *,
    complete: int = 0,
    share: float = 0.2,
    scaling: str = "standard",
    rare_level: bool = False,
) -> pd.DataFrame:
    """Correlated columns of the given kinds. All but the first ``complete`` have gaps."""
    random = np.random.RandomState(seed)
    latent = 0.6 * random.normal(size=n) + 0.8 * random.normal(size=(len(kinds), n))
    centre, spread = SCALINGS[scaling]
    columns = {}
    for at, (kind, values) in enumerate(zip(kinds, latent, strict=True)):
        rank = values.argsort().argsort()
        codes = np.where(rare_level & (rank >= n - 3), 3, 3 * rank // n)
        # Labels are out of alphabetical order, which matters to the draws.
        labels = ["low", "Mid", "high", "extreme"][: 3 + rare_level]
        column = pd.Series(
            {
                "number": np.round(values if at else centre + spread * values, 7),
                "count": np.round(3 + 1.5 * values) + 0.0,
                "binary": pd.Categorical.from_codes((values > 0.2).astype(int), ["yes", "no"]),
                "logical": pd.array(values > 0, "boolean"),
                "nominal": pd.Categorical.from_codes(codes, labels),
                "ordinal": pd.Categorical.from_codes(codes, labels, ordered=True),
            }[kind]
        )
        columns[f"{kind}{at}"] = column.mask((random.uniform(size=n) < share) & (at >= complete))
    return pd.DataFrame(columns)


def impute(data: Any, ordered: Sequence[str] = (), **options: Any) -> pi.Imputed:
    """``mice``, with the named categorical columns taken as ordered."""
    if ordered:
        data = data.assign(**{name: data[name].cat.as_ordered() for name in ordered})
    if isinstance(matrix := options.get("predictor_matrix"), pd.DataFrame):
        options["predictor_matrix"] = matrix.set_index("row")
    return pi.mice(data, **options)


def _filled_gaps(imputed: pi.Imputed) -> np.ndarray:
    def numbers(column: pd.Series) -> np.ndarray:
        if pd.api.types.is_numeric_dtype(column):
            return column.to_numpy(float, na_value=np.nan)
        codes = column.astype("category").cat.codes.to_numpy()
        return np.where(codes < 0, np.nan, codes + 1)

    gaps = imputed.data.isna().to_numpy().T
    filled = [np.array([numbers(column) for _, column in each.items()])[gaps] for each in imputed]
    return np.column_stack(filled)


def _imputations(seed: int, **options: Any) -> Values:
    stream = pi.RStream(seed)
    imputed = impute(seed=stream, **options)

    def by_variable(history: Any) -> np.ndarray:
        rows = [each.ravel(order="F") for each in history.values()]
        return np.reshape(rows, (-1, imputed.m * imputed.maxit))

    return {
        "imputed": _filled_gaps(imputed),
        "chain_mean": by_variable(imputed.chain_mean),
        "early_chain_mean": by_variable(imputed.chain_mean),
        "chain_var": by_variable(imputed.chain_var),
        "method": list(imputed.method.values()),
        "predictor_matrix": imputed.predictor_matrix.to_numpy(),
        "following": stream.runif(1),
    }


def _completed(**options: Any) -> Values:
    return {"imputed": _filled_gaps(impute(**options))}


def _case(name: str, data: Any, **options: Any) -> Case:
    return Case(name, {"data": data, "seed": 1, "m": 2, "maxit": 3} | options)


def _rescaled(factor: float, origin: float = 0) -> pd.DataFrame:
    data = incomplete(3, 40, ["number"] * 3, complete=1)
    return data.assign(number0=origin + factor * data["number0"])


def _with_twins(kind: str) -> pd.DataFrame:
    """Two predictors that are the same wherever the third column is observed."""
    data = incomplete(4, 40, ["binary", "number", kind], complete=1)
    return data.assign(twin=np.where(data[f"{kind}2"].isna(), 0.5, data["binary0"].cat.codes))


def _numeric_cases() -> list[Case]:
    air, plain = Dataset("airquality"), incomplete(1, 40, ["number"] * 4, complete=1)
    text = incomplete(2, 40, ["nominal", "number", "number"], complete=1)
    text["nominal0"] = text["nominal0"].astype(str).str.lower()
    departures = {"tiny-units": _rescaled(1e-3), "far-from-zero": _rescaled(10, 5e4), "text": text}
    lower = np.tril(np.ones((4, 4)))
    labelled = pd.DataFrame(lower, plain.columns, plain.columns).iloc[[1, 2, 3, 0], [2, 0, 1, 3]]
    labelled = labelled.reset_index(names="row")
    return [
        _case("airquality", air, m=5, maxit=5),
        _case("airquality-norm", air, method="norm"),
        _case("airquality-one-donor", air, donors=1, visit_sequence="revmonotone"),
        _case("nhanes2-all-pmm", Dataset("nhanes2"), method="pmm"),
        _case("nhanes2-sampled", Dataset("nhanes2"), method={"bmi": "sample", "hyp": "sample"}),
        _case("monotone", plain, visit_sequence="monotone", maxit=1),
        _case("visited-twice", plain, visit_sequence=["number3", "number1", "number2", "number3"]),
        _case("predictor-matrix", plain, predictor_matrix=np.tril(np.ones((4, 4)))),
        _case("no-predictors", plain, predictor_matrix=np.zeros((4, 4))),
        _case("left-alone", plain, method={"number1": "", "number2": "norm"}),
        _case("constant-and-collinear", plain.assign(one=1.0, double=2 * plain["number1"])),
        _case(
            "constant-like-r",
            plain.assign(one=1.0, faint=1e-7 * plain["number0"] ** 2),
            like_r=True,
        ),
        _case("stand-in", plain.assign(near=plain["number1"].fillna(0) + 0.1 * plain["number0"])),
        _case("nearly-a-sum", plain.assign(total=plain.sum(axis=1).round(2)), method="norm"),
        _case("twin-predictors", _with_twins("number"), m=3, maxit=5),
        _case("huge-units", _rescaled(1e9)),
        _case(
            "labelled-matrix", plain, predictor_matrix=labelled, in_r={"predictor_matrix": lower}
        ),
        _case("tiny-units-restated", _rescaled(1e-3), method="norm", in_r={"data": _rescaled(1)}),
        _case("huge-units-restated", _rescaled(1e9), method="norm", in_r={"data": _rescaled(1)}),
        _case("text-restated", text, in_r={"data": text.astype({"nominal0": "category"})}),
        *(_case(name, data, method="norm") for name, data in departures.items()),
        *(
            _case(f"{name}-like-r", data, method="norm", like_r=True)
            for name, data in departures.items()
        ),
    ]


def _categorical_cases() -> list[Case]:
    mixed = incomplete(1, 60, _KINDS)
    one_gap = incomplete(2, 40, ["number", "binary", "nominal", "ordinal"], share=0)
    for row, name in enumerate(one_gap.columns[1:]):
        one_gap.loc[row, name] = np.nan
    unused = one_gap.assign(nominal2=one_gap["nominal2"].cat.add_categories("unused"))
    alone = incomplete(2, 40, ["number", "binary", "nominal", "ordinal"])
    days = incomplete(
        0, 60, ["number", "binary", "nominal"], share=0.4, complete=1, rare_level=True
    )
    days["number0"] = 2.46e6 + 1000 * days["number0"]
    years = incomplete(3, 60, ["number", "nominal", "ordinal"], complete=1, scaling="year")
    far = incomplete(3, 60, ["number", "nominal"], complete=1, share=0.4)
    far["number0"] = 2.46e6 + 1000 * far["number0"]
    ranked = incomplete(5, 40, ["number", "ordinal"], share=0)
    ranked["number0"] += 4 * (ranked["ordinal1"] > "low")
    ranked.loc[0, "ordinal1"] = np.nan
    no_predictors = {"predictor_matrix": np.zeros((2, 2))}
    zero_one = mixed.assign(binary2=mixed["binary2"].cat.codes.replace(-1, np.nan))
    return [
        _case("nhanes2", Dataset("nhanes2"), m=5, maxit=5),
        _case("boys", Dataset("boys"), ordered=["gen", "phb"], m=1, maxit=2),
        _case("every-kind", mixed),
        _case("pmm-for-classes", alone[["number0", "nominal2"]], method="pmm"),
        _case("polyreg-for-all", mixed, method={"binary2": "polyreg", "ordinal5": "polyreg"}),
        _case("zeros-and-ones", zero_one, method={"binary2": "logreg"}),
        _case("one-gap", one_gap),
        _case("polyreg-without-predictors", alone[["number0", "nominal2"]], **no_predictors),
        _case("polr-without-predictors", alone[["number0", "ordinal3"]], **no_predictors),
        _case("twin-predictors", _with_twins("binary"), m=3, maxit=5),
        _case("julian-days", days, maxit=10, like_r=True),
        _case("calendar-years", years),
        _case("calendar-years-like-r", years, like_r=True),
        _case("one-gap-unused-level", unused),
        _case(
            "julian-days-restated",
            far,
            in_r={"data": far.assign(number0=(far["number0"] - 2.46e6) / 1000)},
        ),
        _case(
            "unused-level",
            alone.assign(
                nominal2=alone["nominal2"].cat.set_categories(["unused", "low", "Mid", "high"]),
                ordinal3=alone["ordinal3"].cat.add_categories("unused"),
            ),
        ),
        _case(
            "logical-left-missing", mixed[["number0", "count1", "logical3"]], method={"count1": ""}
        ),
        _case("separated-ranks", ranked),
        _case(
            "pmm-without-predictors",
            alone[["number0", "binary1"]],
            method="pmm",
            **no_predictors,
            in_r={
                "data": alone[["number0"]].assign(
                    binary1=alone["binary1"].cat.codes.replace(-1, np.nan) + 1
                )
            },
        ),
    ]


def _calls(kinds: Sequence[str]) -> st.SearchStrategy[Values]:
    @st.composite
    def call(draw: Callable[..., Any]) -> Values:
        first = draw(st.sampled_from(["number", "number", "nominal"]))
        scaling = draw(st.sampled_from(list(SCALINGS)))
        # R drops a predictor in tiny units, and its polr fails if none is left.
        lead = [first, "number"][: 1 + (scaling == "tiny")]
        chosen = [*lead, *draw(st.lists(st.sampled_from(kinds), min_size=1, max_size=3))]
        data = incomplete(
            draw(seeds()),
            draw(st.integers(30, 80)),
            chosen,
            complete=draw(st.integers(0, 1)) if first == "number" else 1,
            share=draw(st.sampled_from([0.1, 0.3])),
            scaling=scaling,
            rare_level=draw(st.booleans()),
        )
        predictors = np.ones((len(chosen), len(chosen)))
        predictors[2:] = draw(st.sampled_from([predictors, np.tril(predictors)]))[2:]
        return {
            "data": data,
            "seed": draw(seeds()),
            "m": draw(st.integers(1, 2)),
            "maxit": 2,
            "default_method": draw(st.sampled_from(_DEFAULT_METHODS)),
            "predictor_matrix": predictors,
            "visit_sequence": draw(st.sampled_from(["roman", "arabic", "monotone"])),
            "donors": draw(st.sampled_from([5, 1, 100])),
            # By default the port keeps a tiny predictor, and refits where R stops short on years.
            "like_r": scaling == "tiny" or (scaling == "year" and "nominal" in kinds),
        }

    return call()


_UP_TO_A_TIE = "chain_mean again, but only up to R's first tie, so that no tie excuses it"


def _scale_up_to_a_tie(r: Values) -> Any:
    return np.where(r["untied"], r["variable_sd"], 1e300)


def _timing(data: Callable[[int], pd.DataFrame], sizes: list[int], **rest: Any) -> Benchmark:
    r = tool("first_completed", "mice.R")
    return Benchmark(lambda n: {"data": data(n), "seed": 1}, sizes, python=_completed, r=r, **rest)


def _with_sites(n: int) -> pd.DataFrame:
    sites = pd.Categorical([f"L{row % 200:03}" for row in range(n)])
    return incomplete(1, n, ["number"] * 3, complete=2).assign(site=sites)


def _with_rare_event(n: int) -> pd.DataFrame:
    data = incomplete(1, n, ["number"] * 5, complete=2)
    latent = data.pop("number4")
    codes = np.where(latent.isna(), -1, latent > 2.3)
    return data.assign(event=pd.Categorical.from_codes(codes, ["no", "yes"]))


def _imputation_pair(name: str, **declared: Any) -> Pair:
    reason = "norm's draws carry the rounding of a regression; any other wrong draw is far larger"
    return Pair(
        name,
        _imputations,
        tool("imputations", "mice.R"),
        {
            "imputed": Close(1e-9, reason=reason, scale=lambda r: r.get("gap_sd", 0)),
            "chain_mean": Close(1e-9, reason=reason, scale=lambda r: r["variable_sd"]),
            "early_chain_mean": Close(1e-9, reason=_UP_TO_A_TIE, scale=_scale_up_to_a_tie),
            "chain_var": Close(1e-9, reason=reason, scale=lambda r: r["variable_sd"] ** 2),
            "*": Exact(),
        },
        recorded_examples=6,
        packages=["mice"],
        conditions=CONDITIONS,
        context=["gap_sd", "variable_sd", "tied", "untied", "clearance"],
        situations={
            "rounding breaks a tie": lambda _, r: bool(r.get("tied")),
            "rounding can move a class's edge": lambda _, r: bool(r.get("clearance", np.inf) < 100),
        },
        **declared,
    )


def _proportional_odds(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Values:
    from pyimpl.models.polr import fit_proportional_odds

    levels, codes = np.unique(y, return_inverse=True)
    fit = fit_proportional_odds(np.vstack([np.ones(len(y)), x.T]), codes, len(levels), weights)
    return {name: getattr(fit, name) for name in ("slopes", "cuts", "deviance", "converged")}


def _ordinal_sample(seed: int, n: int, columns: int, classes: int, ties: bool) -> Values:
    random = np.random.RandomState(seed)
    x = np.round(random.normal(size=(n, columns)), 0 if ties else 3)
    rank = np.round(0.6 * x.sum(axis=1) + random.logistic(size=n), 9).argsort().argsort()
    return {"x": x, "y": classes * rank // n, "weights": random.choice([0.25, 1.0, 2.0], n)}


CONDITIONS = {
    "logged events": Condition(
        r="Number of logged events",
        python="logged_events has|keeps missing values",
        one_sided="R drops some predictors, and leaves some gaps, without a word",
    ),
    "zeros and ones": Condition(r="Type mismatch", one_sided="logreg suits a 0/1 column"),
    "empty class": Condition(r="groups? .* (is|are) empty", one_sided="it is never imputed"),
    "separation": Condition(
        r="glm.fit: ", one_sided="R's mice passes on the warnings of its inner fits"
    ),
    "nothing left": Condition(r="No predictors were left", python="no predictors are left"),
}
_SAME_PATH = "the optimiser's last step amplifies rounding: reversing the rows moves R by 2e-8"

_PAIRS = [
    _imputation_pair(
        "mice/numeric",
        benchmarks=[
            _timing(lambda n: incomplete(1, n, _NUMBERS), [200, 10_000], target=10),
            _timing(
                lambda n: incomplete(1, n, _NUMBERS),
                [200, 10_000],
                label="polars",
                prepare=as_polars,
            ),
            _timing(
                lambda n: incomplete(1, n, ["number"] * 100, complete=97), [300, 2000], label="wide"
            ),
            _timing(_with_sites, [2000], label="many levels"),
        ],
        cases=_numeric_cases,
        strategy=_calls(["number", "number", "count"]),
        r_call='mice::mice(data, m = 5, method = "pmm", seed = 1)',
        python_call='pi.mice(data, m=5, method="pmm", seed=1)',
    ),
    _imputation_pair(
        "mice/categorical",
        benchmarks=[
            _timing(lambda n: incomplete(1, n, _MIXTURE), [200, 10_000], target=10),
            _timing(_with_rare_event, [1000, 10_000], label="rare outcome"),
        ],
        cases=_categorical_cases,
        strategy=_calls(_KINDS),
        r_call="mice::complete(mice::mice(data, seed = 1), 1)",
        python_call="pi.mice(data, seed=1).complete(0)",
    ),
    Pair(
        "mice/proportional-odds",
        _proportional_odds,
        tool("proportional_odds", "mice.R"),
        {
            "slopes": Close(1e-6, reason=_SAME_PATH, scale=lambda r: r["slope_scale"]),
            "cuts": Close(1e-6, 1e-6, reason=_SAME_PATH),
            "deviance": Close(1e-12, reason="a sum of logs, at nearly the same point"),
            "converged": Exact(),
        },
        cases=lambda: [Case("five-classes", _ordinal_sample(1, 200, 4, 5, ties=False))],
        strategy=st.builds(
            _ordinal_sample,
            seeds(),
            st.integers(50, 120),
            st.integers(1, 4),
            st.integers(3, 6),
            st.booleans(),
        ),
        recorded_examples=4,
        packages=["MASS"],
        context=["slope_scale"],
        r_call="MASS::polr(y ~ x, weights = w)",
        python_call='pi.mice(data, method={"y": "polr"})',
    ),
]
PAIRS = [restatable(pair) for pair in _PAIRS]
