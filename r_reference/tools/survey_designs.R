# svyglm and its predictions, on stratified designs and on replicate weights.

stratified <- function(data, clustered, finite) {
  survey::svydesign(if (clustered) ~unit else ~1, strata = ~stratum, weights = ~w,
                    fpc = if (finite) ~population, data = data)
}

survey_table <- function(design, formula, family, newdata, total = NULL) {
  fit <- do.call(survey::svyglm, list(as.formula(formula), design, family = str2lang(family)))
  predicted <- predict(fit, newdata, type = "response", total = total)
  list(coefficients = coef(fit), std_error = sqrt(diag(vcov(fit))), df = fit$df.residual,
       fit = as.vector(coef(predicted)), se_fit = sqrt(as.vector(attr(predicted, "var"))))
}

stratified_glm <- function(data, clustered, finite, ...) survey_table(stratified(data, clustered, finite), ...)

replicated_glm <- function(data, repweights, scale, rscales, mse, degf = NULL, ...) {
  design <- survey::svrepdesign(data = data, repweights = repweights, weights = ~w, type = "other",
                                scale = scale, rscales = rscales, mse = mse, combined.weights = TRUE,
                                degf = degf)
  survey_table(design, ...)
}
