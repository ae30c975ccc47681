"""How the bad-input battery calls each public function, and which spoilt inputs have an answer."""

from functools import cache

import numpy as np
from scipy.spatial.distance import cdist

import pyimpl as pi
from parity_tests.invariants.bad_input_methods import METHODS
from parity_tests.invariants.bad_input_runs import (
    Entry,
    Given,
    agrees,
    as_complete_rows,
    as_logicals,
    counts_gaps,
    does_not_converge,
    equals,
    estimated,
    has_no_errors,
    histories,
    holds,
    patients,
    separates,
    warns,
)


def distance(function, weighted=True, wide=None):
    def call(d):
        return function(d.model("a ~"), d.data, **({"s_weights": d["w"]} if weighted else {}))

    return Entry(call, "a x", "", "w" * weighted, np.asarray, {"wide": wide} if wide else {})


def between_arms(d, **metric):
    points, treated = d.table[list(d.covariates)], d.table["a"] == 1
    return cdist(points[treated], points[~treated], **metric)


def within_arms(d):
    """The weighted covariance of the deviations from each arm's mean."""
    points, w, a = d.table[list(d.covariates)], d.table["w"], d.table["a"]
    means = (
        points.mul(w, axis=0).groupby(a).transform("sum").div(w.groupby(a).transform("sum"), axis=0)
    )
    return np.cov((points - means).T, aweights=w)


def by_pseudo_inverse(d):
    spread = d.table[list(d.covariates)].std().to_numpy()
    units = np.outer(spread, spread)
    inverse = np.linalg.pinv(within_arms(d) / units, rtol=1e-8) / units
    return between_arms(d, metric="mahalanobis", VI=inverse)


def by_ranks(d):
    """The ranks' correlations, with the variance of untied ranks."""
    ranks, n = d.table[list(d.covariates)].rank(), len(d.table)
    covariance = np.cov(ranks.T, aweights=d.table["w"])
    spread = np.sqrt(covariance.diagonal() / (n * (n + 1) / 12))
    inverse = np.linalg.pinv(covariance / np.outer(spread, spread), rtol=1e-8)
    return between_arms(
        Given(ranks.assign(a=d.table["a"]), d.covariates), metric="mahalanobis", VI=inverse
    )


def describes_each_covariate(found):
    data, table = found.given.table, found.result.before.set_index("variable")
    for name in found.given.covariates:
        assert table.loc[name, "missing"] == data[name].isna().sum()
        mean, variance = data.groupby("a")[name].agg(["mean", "var"]).to_numpy().T
        gap = abs(mean[1] - mean[0])
        np.testing.assert_allclose(table.loc[name, "smd"], gap and gap / np.sqrt(variance.mean()))


def triangulation(function, extra="", adjusts=True, **options):
    roles = {
        role: name for role, name in (("instrument", "z"), ("prior_outcome", "p")) if name in extra
    }

    def call(d):
        more = {"covariates": list(d.covariates)} if adjusts else {}
        return function(d.data, outcome=d["y"], treatment="a", **roles, **more, **options)

    return Entry(call, f"a {extra} {'x' * adjusts}", series="y")


def network_of(d):
    return pi.model2network(
        "".join(f"[{x}]" for x in d.covariates) + f"[y|{':'.join(d.covariates)}]"
    )


def records(d):
    return pi.build_cohort(
        d.only("id", "entry", "exit"),
        prescriptions=d.only("id", "start", "length", "dose"),
        outcomes=d.only("id", "time"),
    )


def mean_under_an_action(d):
    dag = pi.DAG([pi.node("y", "rnorm"), pi.action("none", pi.node("y", "rconst", const=0))])
    return pi.eval_target(pi.set_target_e(dag, "y", param="none"), data={"none": d.data})


@cache
def fitted():
    return pi.glm("b ~ x + u", patients(), family="binomial")


def intervals(cohort):
    return [cohort.start, cohort.stop, cohort.event]


def weights_of(sample):
    return sample.weights


GLM_ONLY = {
    "q_sl_library": ["SL.glm"],
    "g_sl_library": ["SL.glm"],
    "g_delta_sl_library": ["SL.glm"],
}

ENTRIES = {
    **METHODS,
    "build_design": Entry(
        lambda d: pi.build_design(d.model("~"), d.data),
        "x",
        numbers=lambda design: design.x,
        right=dict.fromkeys(
            ["constant", "wide"], equals(lambda d: np.c_[np.ones(len(d.table)), d.beside()])
        ),
    ),
    "lm": Entry(
        lambda d: pi.lm(d.model("y ~"), d.data, weights=d["w"]),
        "y x",
        series="w",
        right={"wide": has_no_errors},
    ),
    "glm": Entry(
        lambda d: pi.glm(d.model("a ~"), d.data, family="quasibinomial", weights=d["w"]),
        "a x",
        series="w",
        right={"wide": separates, "one arm": separates},
    ),
    "svyglm": Entry(
        lambda d: pi.svyglm(d.model("y ~"), d.data, weights=d["w"], cluster=d["g"]),
        "y x",
        series="w g",
    ),
    "multinom": Entry(
        lambda d: pi.multinom(d.model("a ~"), d.data, weights=d["w"]),
        "a x",
        series="w",
        right={"wide": separates},
    ),
    "coxph": Entry(
        lambda d: pi.coxph(d.model("Surv(t, a) ~"), d.data, weights=d["w"]),
        "t a x",
        series="w",
        right={
            "wide": does_not_converge,
            "one arm": equals(
                lambda d: estimated(pi.coxph("Surv(t) ~ x + u", d.data, weights="w"))
            ),
        },
    ),
    "vcov_cl": Entry(
        lambda d: pi.vcov_cl(fitted(), cluster=d["g"]), series="g", numbers=np.asarray
    ),
    "margins": Entry(
        lambda d: pi.margins(fitted(), d.data, weights=d["w"]),
        "x",
        series="w",
        right={
            "constant": equals(lambda d: estimated(pi.margins(fitted(), at={"x": 2}, weights="w"))),
            "wide": lambda found: agrees(found, Given(found.given.only("x", "u", "w"))),
        },
    ),
    "fit_learner": Entry(
        lambda d: pi.fit_learner("SL.glm", d["y"], d.beside(), obsweights=d["w"]),
        framed="x",
        series="y w",
        numbers=lambda fit: fit.predictions,
        right={"wide": equals(lambda d: d["y"])},
    ),
    "super_learner": Entry(
        lambda d: pi.super_learner(
            d["y"], d.beside(), sl_library=["SL.mean", "SL.glm"], obsweights=d["w"], seed=1
        ),
        framed="x",
        series="y w",
        numbers=lambda fit: fit.sl_predict,
    ),
    "tmle": Entry(
        lambda d: pi.tmle(
            d["y"], d["a"], d.beside(), obsweights=d["w"], **GLM_ONLY, evalatt=False, seed=1
        ),
        framed="x",
        series="y a w",
        right={
            "one arm": holds(lambda run: run.warned and run.result.estimates.names == ("EY1",)),
            "gaps": holds(lambda run: run.result.n_missing == 3),
        },
    ),
    "compare_tmle": Entry(
        lambda d: pi.compare_tmle(
            d.data,
            outcome="b",
            treatment="a",
            covariates=list(d.covariates),
            libraries={"TMLE": ["SL.glm"]},
            m=2,
            seed=1,
        ),
        "b a x",
        right={
            "gaps in b": counts_gaps(lambda result: result.n_missing),
            "gaps in x": holds(lambda found: found.result.m == 2 and found.result.n_dropped == 0),
        },
    ),
    "mice": Entry(
        lambda d: pi.mice(
            d.beside().assign(v=d.table["p"].mask(d.table["g"] == 1)), m=1, maxit=1, seed=1
        ),
        framed="x",
        numbers=lambda imputed: imputed.imp["v"],
        right={
            "gaps": counts_gaps(lambda imputed: imputed.imp["x"].count().item()),
            "all missing": holds(lambda found: found.warned and "x" in found.result.unimputed),
            "wide": holds(lambda found: found.warned and len(found.result.logged_events)),
        },
    ),
    "ampute": Entry(
        lambda d: pi.ampute(d.beside("y"), seed=1),
        framed="y x",
        numbers=lambda amputed: amputed.probability,
        right={
            "constant": lambda found: agrees(found, Given(patients().assign(x=0.0))),
            "wide": warns(pi.errors.DataWarning),
        },
    ),
    "as_cohort": Entry(
        lambda d: pi.as_cohort(d.data),
        "stop event",
        numbers=intervals,
        right={"one arm": equals(lambda d: intervals(d.table))},
        table=histories,
    ),
    "build_cohort": Entry(records, "exit start length time", numbers=intervals),
    "point_process_weights": Entry(
        lambda d: pi.point_process_weights(d.data, confounders=d.model("")),
        "stop visit x",
        numbers=lambda weights: weights.at(6),
        right={"one arm": as_logicals("visit"), "wide": separates},
        table=histories,
    ),
    "msm_coxph": Entry(
        lambda d: pi.msm_coxph(d.data, confounders=d.model("")),
        "stop event x",
        right={"one arm": as_logicals("event"), "wide": separates},
        table=histories,
    ),
    "optimal_weights": Entry(
        lambda d: pi.optimal_weights(d["w"], by=d["g"]), series="w g", numbers=np.asarray
    ),
    "bn_fit": Entry(
        lambda d: pi.bn_fit(network_of(d), d.beside("y")),
        "y x",
        numbers=lambda fit: (values := fit["y"].coefficients)[~np.isnan(values)],
        right={
            "gaps": as_complete_rows(lambda fit: fit["y"].n_dropped),
            "wide": holds(lambda found: np.isnan(found.result["y"].coefficients).sum() == 5),
        },
    ),
    "ci_test": Entry(
        lambda d: pi.ci_test("y", "p", list(d.covariates), data=d.data),
        "y x",
        numbers=lambda test: test.statistic,
    ),
    "pc_stable": Entry(
        lambda d: pi.pc_stable(d.beside("y")),
        framed="y x",
        numbers=lambda network: network.amat,
        right={
            "gaps": counts_gaps(lambda network: network.learning.n_incomplete),
            "constant": holds(lambda found: found.result.nbr("x") == ()),
            "wide": equals(lambda d: pi.pc_stable(d.beside("y"), max_sx=5).amat),
        },
    ),
    "boot_strength": Entry(
        lambda d: pi.boot_strength(d.beside("y"), r=3, seed=1),
        framed="y x",
        numbers=lambda arcs: arcs.strength,
        right={
            "gaps": counts_gaps(lambda arcs: arcs.n_incomplete),
            "constant": holds(lambda found: not found.numbers[found.result.nodes.index("x")].any()),
            "wide": equals(
                lambda d: (
                    pi.boot_strength(
                        d.beside("y"), r=3, algorithm_args={"max_sx": 5}, seed=1
                    ).strength
                )
            ),
        },
    ),
    "effective_sample_size": Entry(
        lambda d: pi.effective_sample_size(d["w"]), series="w", numbers=float
    ),
    "smd_from_counts": Entry(
        lambda d: pi.smd_from_counts(d["w"], d["count"]), series="w count", numbers=float
    ),
    "euclidean_dist": distance(pi.euclidean_dist, weighted=False, wide=equals(between_arms)),
    "scaled_euclidean_dist": distance(
        pi.scaled_euclidean_dist,
        wide=equals(lambda d: between_arms(d, metric="seuclidean", V=np.diag(within_arms(d)))),
    ),
    "mahalanobis_dist": distance(pi.mahalanobis_dist, wide=equals(by_pseudo_inverse)),
    "robust_mahalanobis_dist": distance(pi.robust_mahalanobis_dist, wide=equals(by_ranks)),
    "matchit": Entry(
        lambda d: pi.matchit(d.model("a ~"), d.data, s_weights=d["w"]),
        "a x",
        "",
        "w",
        weights_of,
        {"wide": separates},
    ),
    "propensity_weights": Entry(
        lambda d: pi.propensity_weights(d.model("a ~"), d.data, s_weights=d["w"]),
        "a x",
        "",
        "w",
        weights_of,
        {"wide": separates},
    ),
    "treatment_effect": Entry(
        lambda d: pi.treatment_effect(
            pi.propensity_weights("a ~ p", d.data, distance=d["w"] / 4), d.model("y ~ a +")
        ),
        "y a x",
        numbers=lambda effect: effect.estimates.estimate,
    ),
    "table_one": Entry(
        lambda d: pi.table_one(d.data, treatment="a", variables=d.covariates, weights=d["w"]),
        "a x",
        series="w",
        numbers=lambda table: table.before["smd"].dropna(),
        right=dict.fromkeys(["constant", "all missing", "gaps", "wide"], describes_each_covariate),
    ),
    "bootstrap": Entry(
        lambda d: pi.bootstrap(
            lambda rows: {"mean": rows["y"].mean()}, d.data, cluster=d["g"], replicates=5, seed=1
        ),
        series="g",
    ),
    "confounding_analysis": Entry(
        lambda d: pi.confounding_analysis(
            d.model("a ~"), d.data, outcomes="b", rho_tu=0.2, rho_yu=0.2
        ),
        "a b x",
        right={"gaps in b": counts_gaps(lambda result: result.n_dropped["b"]), "wide": separates},
    ),
    "polychor": Entry(lambda d: pi.polychor(d["grade"], d["a"]), series="grade a"),
    "tetrachoric": Entry(lambda d: pi.tetrachoric(d["b"], d["a"]), series="b a"),
    "tetrachoric_matrix": Entry(
        lambda d: pi.tetrachoric_matrix(d.only("a", "b")),
        framed="a",
        numbers=np.asarray,
        right={"gaps": as_complete_rows(lambda matrix: matrix.attrs["n_incomplete"])},
    ),
    "biserial": Entry(lambda d: pi.biserial(d["y"], d["a"]), series="y a"),
    "polyserial": Entry(lambda d: pi.polyserial(d["y"], d["grade"]), series="y grade"),
    "eval_target": Entry(mean_under_an_action, "y", numbers=lambda target: target.values),
    "preference_instrument": Entry(
        lambda d: pi.preference_instrument(d.data, treatment="a", cluster=d["g"], time="t"),
        "a t",
        series="g",
        numbers=lambda rows: rows["preference"],
    ),
    "triangulate": triangulation(pi.triangulate, "z p", replicates=0),
    "as_treated": triangulation(pi.as_treated, adjusts=False),
    "corrected_as_treated": triangulation(pi.corrected_as_treated),
    "matched_as_treated": triangulation(pi.matched_as_treated),
    "instrumental_variable": triangulation(pi.instrumental_variable, "z"),
    "control_function": triangulation(pi.control_function, "z"),
    "difference_in_differences": triangulation(pi.difference_in_differences, "p"),
    "poa_iv": triangulation(pi.poa_iv, "z p"),
    "poa_cf": triangulation(pi.poa_cf, "z p"),
}
