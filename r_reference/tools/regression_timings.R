# The calls that the regressions' benchmarks time, without the harness's own diagnostics.

timed_predict <- function(newdata, type, ...) {
  predicted <- predict(fit_model(...), newdata, type = type, se.fit = TRUE)
  list(fit = unname(predicted$fit), se_fit = unname(predicted$se.fit))
}

timed_interval <- function(newdata, interval, level, ...) {
  list(limits = unname(predict(fit_model(...), newdata, interval = interval, level = level)))
}

timed_residuals <- function(...) {
  fit <- fit_model(...)
  kinds <- c("deviance", "pearson", "working", "response")
  c(sapply(kinds, function(kind) unname(residuals(fit, kind)), simplify = FALSE),
    list(leverage = unname(hatvalues(fit))))
}

timed_effects <- function(formula, data, family, variables = NULL) {
  fit <- fit_model(formula, data, family)
  table <- summary(margins::margins(fit, data = na.omit(data), variables = variables))
  list(estimate = setNames(table$AME, table$factor), std_error = setNames(table$SE, table$factor))
}

timed_fastglm <- function(formula, data, family, link = NULL) {
  frame <- model.frame(as.formula(formula), data)
  x <- model.matrix(terms(frame), frame)
  fit <- fastglm::fastglm(x, model.response(frame), do.call(family, as.list(link)), method = 2)
  list(coefficients = setNames(coef(fit), colnames(x)))
}

timed_new_matrix <- function(formula, data, newdata) {
  frame <- model.frame(as.formula(formula), data, drop.unused.levels = TRUE)
  contrasts <- attr(model.matrix(terms(frame), frame), "contrasts")
  predictors <- delete.response(terms(frame))
  new <- model.frame(predictors, newdata, na.action = na.pass,
                     xlev = .getXlevels(terms(frame), frame))
  x <- model.matrix(predictors, new, contrasts.arg = contrasts)
  attributes(x) <- list(dim = dim(x))
  list(x = x, sizes = 1)
}

timed_matrix <- function(formula, data) {
  frame <- model.frame(as.formula(formula), data, drop.unused.levels = TRUE)
  x <- model.matrix(terms(frame), frame)
  attributes(x) <- list(dim = dim(x))
  list(x = x, sizes = 1)
}

timed_cox_residuals <- function(formula, data) {
  fit <- coxph(as.formula(formula), data, x = TRUE)
  list(martingale = unname(residuals(fit)), dfbeta = as.vector(residuals(fit, "dfbeta")),
       hazard = basehaz(fit)$hazard)
}

timed_cox_predict <- function(formula, data, newdata, type) {
  fit <- coxph(as.formula(formula), data, x = TRUE)
  lapply(predict(fit, newdata, type = type, se.fit = TRUE), as.vector)
}

# nnet's own stopping rule leaves about three digits right.
timed_multinom <- function(formula, data) {
  fit <- multinom(as.formula(formula), data, reltol = 1e-16, maxit = 5000, MaxNWts = 5000,
                  Hess = TRUE, trace = FALSE)
  list(coefficients = as.vector(t(coef(fit))), std_error = unname(sqrt(diag(vcov(fit)))))
}
