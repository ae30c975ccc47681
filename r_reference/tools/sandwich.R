# The sandwich package, on the fits of glm.R.

describe_covariance <- function(covariance, fit) {
  list(covariance = covariance,
       model_variance = diag(vcov(fit, complete = FALSE)),
       leverage = max(hatvalues(fit)),
       rounding = rounding_factor(fit))
}

robust_covariance <- function(type, like_r = NULL, ...) {
  fit <- fit_model(...)
  describe_covariance(sandwich::vcovHC(fit, type = type), fit)
}

clustered_covariance <- function(data, cluster, type = NULL, cadjust = TRUE, fix = FALSE,
                                 like_r = NULL, ...) {
  fit <- fit_model(data = data, ...)
  covariance <- sandwich::vcovCL(fit, data[cluster], type = type, cadjust = cadjust, fix = fix)
  describe_covariance(covariance, fit)
}

robust_table <- function(cluster = NULL, data, ...) {
  fit <- fit_model(data = data, ...)
  covariance <- if (is.null(cluster)) sandwich::vcovHC(fit) else sandwich::vcovCL(fit, data[cluster])
  list(covariance = covariance)
}
