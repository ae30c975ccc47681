# glm and lm from stats. Weights and offsets arrive as the names of columns.

fit_model <- function(formula, data, family = NULL, link = NULL, weights = NULL, offset = NULL,
                      ...) {
  arguments <- list(as.formula(formula), data = quote(data), ...)
  if (!is.null(weights)) arguments$weights <- as.name(weights)
  if (!is.null(offset)) arguments$offset <- as.name(offset)
  if (is.null(family)) return(do.call("lm", arguments))
  arguments$family <- do.call(family, as.list(link))
  do.call("glm", arguments)
}

# What limits the precision of R's own answer, as reversing the rows shows: the condition number
# of the weighted design with columns of unit length; and, in rows that have leverage, a tiny
# working weight or the rounding of 1 - mu. The cap stops a meaningless fit excusing a difference.
rounding_factor <- function(fit) {
  if (fit$rank == 0) return(1)
  kept <- seq_len(fit$rank)
  triangle <- qr.R(fit$qr)[kept, kept, drop = FALSE]
  singular <- svd(sweep(triangle, 2, sqrt(colSums(triangle^2)), "/"))$d
  factor <- singular[1] / singular[fit$rank]
  if (inherits(fit, "glm")) {
    used <- fit$prior.weights > 0
    leverage <- rowSums(qr.Q(fit$qr)[, kept, drop = FALSE]^2)
    factor <- factor * sqrt(weighted.mean(mean(fit$weights[used]) / fit$weights[used], leverage))
    if (grepl("binomial", fit$family$family)) {
      factor <- max(factor, sum(leverage / (1 - fitted(fit)[used])))
    }
  }
  min(factor, 1e9)
}

table_of <- function(fit) list(coefficients = coef(fit), std_error = sqrt(diag(vcov(fit))))

describe_model <- function(...) {
  fit <- fit_model(...)
  summarised <- summary(fit)
  shared <- c(table_of(fit), list(
    p_value = setNames(coef(summarised)[, 4], rownames(coef(summarised))),
    fitted = unname(fitted(fit)),
    deviance = deviance(fit),
    aic = AIC(fit),
    rank = fit$rank,
    df_residual = fit$df.residual,
    rounding = rounding_factor(fit)
  ))
  if (!inherits(fit, "glm")) {
    return(c(shared, list(
      sigma = summarised$sigma,
      r_squared = summarised$r.squared,
      adj_r_squared = summarised$adj.r.squared
    )))
  }
  c(shared, list(
    null_deviance = fit$null.deviance,
    df_null = fit$df.null,
    dispersion = summarised$dispersion,
    iterations = fit$iter,
    converged = fit$converged,
    impossible = any(fit$prior.weights > 0 & abs(fit$y - fitted(fit)) > 1 - 1e-15)
  ))
}

coefficient_table <- function(...) table_of(fit_model(...))

predict_model <- function(newdata, type, ...) {
  fit <- fit_model(...)
  predicted <- predict(fit, newdata, type = type, se.fit = TRUE)
  list(fit = unname(predicted$fit), se_fit = unname(predicted$se.fit),
       rounding = rounding_factor(fit))
}

model_residuals <- function(...) {
  fit <- fit_model(...)
  kinds <- c("deviance", "pearson", "working", "response")
  c(sapply(kinds, function(kind) unname(residuals(fit, kind)), simplify = FALSE),
    list(leverage = unname(hatvalues(fit)), rounding = rounding_factor(fit)))
}
