"""Properties of average marginal effects, statsmodels' fits, the plot and bad input."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula as formula_settings
import statsmodels.formula.api as smf
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose

import pyimpl as pi
from pyimpl.errors import ArgumentError, DataError, DataWarning, LimitError, UnsupportedError
from r_reference.strategies import cohort

DATA = cohort(1, 200, missing=True, weighting="counts")
FIT = pi.glm("y ~ treat * x + log(age) + group + flag", DATA, family="binomial", epsilon=1e-14)


def numbers(effects):
    return effects.tidy().set_index("term")[["estimate", "std_error"]]


def assert_same(first, second, rtol=1e-9):
    assert sorted(first.terms) == sorted(second.terms)
    assert_allclose(numbers(first), numbers(second).loc[list(first.terms)], rtol=rtol)


def test_effects_depend_on_the_model_and_not_on_its_columns():
    data = cohort(2, 1500, scaling="year")
    first, *others = (
        pi.margins(pi.glm(f"y ~ treat * ({side})", data, family="binomial"))
        for side in ("poly(x, 2)", "x + I(x^2)", "scale(x) + I((x - 2000)^2)")
    )
    for other in others:
        assert_same(first, other, rtol=1e-8)


def test_a_change_of_units_rescales_the_effect_and_its_error():
    fits = (pi.glm("y ~ x + z", DATA.assign(x=DATA.x * k), family="binomial") for k in (1, 1e-6))
    plain, tiny = (numbers(pi.margins(fit, variables="x")) for fit in fits)
    assert_allclose(tiny * 1e-6, plain, rtol=1e-11)


@pytest.mark.parametrize("side", ["ns(age, df = 3)", "bs(age, df = 5)", "age + offset(log(age))"])
def test_the_derivative_is_the_limit_of_predicted_changes(side):
    fit = pi.glm(f"count ~ treat * z + {side}", DATA, family="poisson")
    inner = DATA[DATA.age.between(22, 78)]
    low, high = (
        fit.predict(inner.assign(age=inner.age + h), type="response") for h in (-1e-4, 1e-4)
    )
    effect = pi.margins(fit, inner, variables="age").estimates.estimate
    assert_allclose(effect, np.mean(high - low) / 2e-4, rtol=1e-6)


def test_weights_equal_repeated_rows():
    repeated = DATA.dropna().loc[lambda d: d.index.repeat(d.w)]
    assert_same(pi.margins(FIT, weights="w"), pi.margins(FIT, repeated))
    assert_same(pi.margins(FIT, DATA.dropna(), weights="w"), pi.margins(FIT, repeated))


def test_a_redundant_column_changes_nothing():
    fits = (
        pi.glm(f"y ~ {side}", DATA, family="binomial") for side in ("x + I(2 * x) + z", "x + z")
    )
    assert_same(*map(pi.margins, fits))


def test_effects_that_aliasing_leaves_open_are_missing():
    fit = pi.glm("y ~ x + twin + z", DATA.assign(twin=DATA.x), family="binomial")
    with pytest.warns(DataWarning, match="x, twin: aliased"):
        assert numbers(pi.margins(fit)).isna().all(axis=1).tolist() == [True, True, False]


def test_a_step_function_has_no_useful_derivative():
    with pytest.warns(DataWarning, match="age: the change moves nothing"):
        pi.margins(pi.lm("score ~ I(age > 50)", DATA))


def test_a_supplied_covariance_is_aligned_by_name():
    robust = pi.vcov_hc(FIT)
    expected = pi.margins(FIT, vcov=pi.vcov_hc)
    assert_same(pi.margins(FIT, vcov=robust.iloc[::-1, ::-1]), expected)
    assert_same(pi.margins(FIT.with_vcov(robust.to_numpy())), expected)
    assert numbers(pi.margins(FIT, vce="none"))["std_error"].isna().all()


def test_intervals_cover_the_true_effect():
    random = np.random.RandomState(1)
    x = random.normal(size=300)
    risk = 1 / (1 + np.exp(0.5 - x))
    covered = 0
    for _ in range(400):
        fit = pi.glm("y ~ x", {"x": x, "y": random.uniform(size=300) < risk}, family="binomial")
        low, high = pi.margins(fit).estimates.interval()
        covered += low[0] < np.mean(risk * (1 - risk)) < high[0]
    assert 366 <= covered <= 393  # three binomial standard deviations about 380


@pytest.mark.parametrize("engine", ["patsy", "formulaic"])
def test_statsmodels_fits_give_the_same_effects(engine, monkeypatch):
    monkeypatch.setattr(formula_settings.options, "formula_engine", engine)
    side = "treat * x + np.log(age) + C(group) + flag"
    for theirs in (
        smf.logit(f"y ~ {side}", DATA).fit(disp=0),
        smf.glm(f"y ~ {side}", DATA, family=sm.families.Binomial()).fit(tol=1e-14),
    ):
        for options in (
            {},
            {"change": "sd"},
            {"at": {"group": "mid", "age": 40}},
            {"data": DATA[:50]},
        ):
            assert_same(pi.margins(theirs, **options), pi.margins(FIT, **options), rtol=1e-7)


def test_statsmodels_exposures_splines_and_robust_errors_carry_over():
    theirs = smf.poisson("count ~ bs(age, df=5) + C(treat)", DATA, exposure=DATA.time)
    ours = pi.glm(
        "count ~ bs(age, df = 5) + factor(treat)",
        DATA,
        family="poisson",
        offset=np.log(DATA.time),
        epsilon=1e-14,
    )
    robust = pi.margins(ours, vcov=pi.vcov_hc(ours, type="HC0"))
    assert_same(pi.margins(theirs.fit(disp=0, cov_type="HC0")), robust, rtol=1e-5)


def test_each_kind_of_statsmodels_model_gets_its_link():
    data, formula = DATA.dropna(), "y ~ treat * z"
    tight = {"data": data, "family": "binomial", "epsilon": 1e-14}
    binomial = sm.families.Binomial()
    for theirs, ours in (
        (smf.ols(formula, data), pi.lm(formula, data)),
        (smf.gls(formula, data), pi.lm(formula, data)),
        (smf.wls(formula, data, weights=data.w), pi.lm(formula, data, weights="w")),
        (smf.gee(formula, "site", data, family=binomial), pi.glm(formula, **tight)),
        (smf.probit(formula, data), pi.glm(formula, link="probit", **tight)),
    ):
        assert_same(pi.margins(theirs.fit(), vcov=ours.vcov.values), pi.margins(ours), rtol=1e-6)


def test_statsmodels_fits_that_cannot_be_read_are_refused():
    with pytest.raises(UnsupportedError, match="formula"):
        pi.margins(sm.OLS(DATA.score, DATA.z).fit())
    with pytest.raises(UnsupportedError, match="RLM"):
        pi.margins(smf.rlm("score ~ z", DATA).fit())
    with pytest.raises(UnsupportedError, match="jumps"):
        pi.margins(smf.ols("score ~ I(age > 30)", DATA).fit())
    data = DATA.copy()
    fitted = smf.ols("score ~ z", data).fit()
    data["z"] += 1
    with pytest.raises(DataError, match="no longer"):
        pi.margins(fitted)


def test_plots_show_each_effect():
    effects = pi.margins(FIT)
    assert tuple(label.get_text() for label in effects.plot().get_yticklabels()) == effects.terms
    along = pi.margins(FIT, variables="treat", at={"x": [1, -1, 0, 2]})
    curve = along.plot().lines[0]
    assert_allclose(curve.get_xydata(), along.tidy().sort_values("x")[["x", "estimate"]])
    plt.close("all")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"variables": "agee"}, ArgumentError, "did you mean 'age'"),
        ({"variables": []}, ArgumentError, "empty"),
        ({"at": {"group": "middle"}}, ArgumentError, "'low', 'mid', 'high'"),
        ({"at": {"age": np.nan}}, ArgumentError, "finite"),
        ({"at": {"age": "40"}}, ArgumentError, "finite"),
        ({"at": {"site": 1}}, ArgumentError, "no variable 'site'"),
        ({"at": [40]}, ArgumentError, "must map"),
        ({"at": {"age": np.linspace(30, 60, 1000)}}, LimitError, "limit"),
        ({"change": (0, 1, 2)}, ArgumentError, "two numbers"),
        ({"type": "terms"}, ArgumentError, "type"),
        ({"vcov": np.eye(2)}, ArgumentError, "8 by 8"),
        ({"vcov": -np.eye(8)}, ArgumentError, "negative"),
        ({"vce": "bootstrap"}, UnsupportedError, "bootstrap"),
        ({"unit_ses": True}, UnsupportedError, "unit_ses"),
        ({"data": DATA.drop(columns="age")}, DataError, "no column 'age'"),
        ({"data": DATA.assign(x=np.nan)}, DataError, "no prediction"),
        ({"weights": -DATA.w}, DataError, "negative"),
    ],
)
def test_bad_input_is_refused_by_cause(options, error, message):
    with pytest.raises(error, match=message):
        pi.margins(FIT, **options)
