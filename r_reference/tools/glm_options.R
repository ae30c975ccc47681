# glm's and lm's choices of rows, intervals and quasi variances, on the fits of glm.R.

fit_rows <- function(formula, data, family, subset = "TRUE", na_action = "omit",
                     rounding = rounding_factor) {
  fit <- do.call("glm", list(as.formula(formula), eval(str2lang(family)), quote(data),
                             subset = str2lang(subset), na.action = paste0("na.", na_action)))
  predicted <- predict(fit, type = "response", se.fit = TRUE)
  c(table_of(fit), list(
    residuals = unname(residuals(fit, "pearson")),
    fit = unname(predicted$fit),
    se_fit = unname(predicted$se.fit),
    dropped = length(fit$na.action),
    covariance = unname(sandwich::vcovCL(fit, data[as.integer(names(fit$y)), c("site", "flag")])),
    rounding = rounding(fit)
  ))
}

# For the benchmark, without the harness's own diagnostics.
timed_rows <- function(...) fit_rows(..., rounding = function(fit) 1)

predict_interval <- function(interval, level, newdata = NULL, future = NULL, ...) {
  fit <- fit_model(...)
  arguments <- list(fit, interval = interval, level = level)
  arguments$newdata <- newdata
  if (!is.null(future)) arguments$weights <- as.formula(future)
  list(limits = unname(do.call(predict, arguments)), rounding = rounding_factor(fit))
}
