# Everything that a fit of glm.R reports, and independent answers where R's own are wrong.

wald_table <- function(estimate, covariance, df, level) {
  std_error <- sqrt(diag(covariance))
  reach <- qt((1 + level) / 2, df) * std_error
  unname(cbind(estimate, std_error, estimate / std_error, 2 * pt(-abs(estimate / std_error), df),
               estimate - reach, estimate + reach))
}

result_in_full <- function(level, newdata, ...) {
  fit <- fit_model(...)
  is_glm <- inherits(fit, "glm")
  df <- if (is_glm && fit$family$family %in% c("binomial", "poisson")) Inf else fit$df.residual
  kept <- !is.na(coef(fit))
  supplied <- vcov(fit) + diag(diag(vcov(fit)), length(kept))
  x <- model.matrix(fit)[, kept, drop = FALSE]
  list(
    table = wald_table(coef(fit), vcov(fit), df, level),
    default_table = wald_table(coef(fit), vcov(fit), df, 0.95),
    reversed_table = wald_table(coef(fit), vcov(fit), df, 0.95)[rev(seq_along(kept)), ],
    limits = wald_table(coef(fit), vcov(fit), df, 0.95)[, 5:6],
    vcov = unname(vcov(fit)),
    unscaled = unname(vcov(fit)) / if (is_glm) summary(fit)$dispersion else sigma(fit)^2,
    supplied_table = wald_table(coef(fit), supplied, df, 0.95),
    supplied_se_fit = unname(sqrt(rowSums(x %*% supplied[kept, kept] * x))),
    log_likelihood = as.numeric(logLik(fit)),
    residuals = unname(residuals(fit)),
    predicted = unname(predict(fit)),
    new = unname(suppressWarnings(predict(fit, newdata, rankdeficient = "NA"))),
    new_like_r = unname(suppressWarnings(predict(fit, newdata))),
    counts = c(nobs(fit), length(fit$na.action))
  )
}

weighted_interval <- function(formula, data, future, rows) {
  fit <- lm(as.formula(formula), data, weights = w, na.action = na.exclude)
  if (is.character(future)) future <- data[[future]]
  used <- if (rows == "new") TRUE else !is.na(fitted(fit))
  limits <- matrix(NA_real_, nrow(data), 3)
  limits[used, ] <- predict(fit, data[used, ], interval = "prediction",
                            weights = rep_len(future, nrow(data))[used])
  list(limits = limits)
}

# R's iteration from zero, which does not run away as its own start can.
fit_from_zero <- function(formula, data, weights) {
  as_called <- suppressWarnings(fit_model(formula, data, "binomial", weights = weights))
  fit <- fit_model(formula, data, "binomial", weights = weights, start = 0 * coef(as_called),
                   epsilon = 1e-14)
  fit <- fit_model(formula, data, "binomial", weights = weights, start = coef(fit))
  c(table_of(fit), list(deviance = deviance(fit), fitted = unname(fitted(fit))[1:5],
                        converged = fit$converged,
                        r_is_worse = deviance(as_called) > deviance(fit) * 1.01))
}

# Where the likelihood has no maximum, the standard errors keep growing as R iterates.
unbounded_terms <- function(maxit = 25, ...) {
  errors <- function(epsilon) {
    sqrt(diag(vcov(suppressWarnings(fit_model(..., epsilon = epsilon, maxit = 100)))))
  }
  list(unbounded = paste(names(which(errors(1e-10) > 3 * errors(1e-7))), collapse = " "))
}

# Sandwiches from their definitions, on the rows that have weight. A cluster's residuals are divided
# by a power of I - H, for its symmetric block H of the hat matrix.
defined_sandwich <- function(data, weights, type, cluster = NULL, form = NULL, ...) {
  data <- data[data[[weights]] > 0, ]
  fit <- fit_model(data = data, weights = weights, ...)
  q <- qr.Q(fit$qr)
  residuals <- residuals(fit, "working") * sqrt(fit$weights)
  groups <- if (is.null(cluster)) seq_len(nrow(q)) else data[names(residuals), cluster]
  power <- c(HC0 = 0, HC1 = 0, HC2 = 0.5, HC3 = 1)[[type]]
  totals <- sapply(split(seq_len(nrow(q)), groups, drop = TRUE), function(rows) {
    own <- q[rows, , drop = FALSE]
    rest <- eigen(diag(length(rows)) - tcrossprod(own), symmetric = TRUE)
    factors <- ifelse(rest$values > 1e-10, abs(rest$values)^-power, 0)
    crossprod(own, rest$vectors %*% (factors * crossprod(rest$vectors, residuals[rows])))
  })
  n <- nrow(q)
  by_cluster <- !is.null(form)
  scale <- if (by_cluster && power == 0) ncol(totals) / (ncol(totals) - 1) else 1
  if (type == "HC1") scale <- scale * (n - by_cluster) / (n - fit$rank)
  list(covariance = scale * tcrossprod(backsolve(qr.R(fit$qr), totals)))
}
