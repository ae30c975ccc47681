# Average marginal effects from their definition, on the fits of glm.R and with the differences of
# formula_changes.R. Steps are small beside a variable's spread and a coefficient's error.

exact_margins <- function(formula, data, family, link = NULL, offset = NULL, newdata = NULL,
                          at = list(), averaging = NULL, change = NULL, level = 0.95, ...) {
  fit <- fit_model(formula, data, family, link, offset = offset)
  frame <- model.frame(as.formula(formula), data, drop.unused.levels = TRUE)
  variables <- all.vars(delete.response(terms(frame)))
  rows <- if (is.null(newdata)) data[rownames(frame), ] else na.omit(newdata)
  shares <- if (is.null(averaging)) rep(1, nrow(rows)) else rows[[averaging]]
  kept <- c(!is.na(coef(fit)), TRUE)
  eta <- function(x, b) drop(x[, kept] %*% c(b, 1)) + if (is.null(offset)) 0 else rows[[offset]]

  contrast <- function(rows, variable, low, high) {
    ends <- lapply(list(low, high), function(end) columns_on(frame, replace(rows, variable, end)))
    function(b) fit$family$linkinv(eta(ends[[2]], b)) - fit$family$linkinv(eta(ends[[1]], b))
  }
  effects_of <- function(variable, rows) {
    values <- data[[variable]]
    if (is.logical(values)) return(contrast(rows, variable, FALSE, TRUE))
    if (is.factor(values)) {
      return(lapply(levels(values)[-1], contrast, rows = rows, variable = variable,
                    low = levels(values)[1]))
    }
    if (!is.null(change)) return(contrast(rows, variable, change[1], change[2]))
    x <- columns_on(frame, rows)
    slopes <- column_slopes(frame, rows, variable)
    function(b) fit$family$mu.eta(eta(x, b)) * drop(slopes[, kept] %*% c(b, 1))
  }
  settings <- if (length(at)) lapply(at[[1]], replace, x = rows, list = names(at)) else list(rows)
  effects <- unlist(lapply(settings, function(rows) lapply(variables, effects_of, rows)))
  averages <- function(b) sapply(effects, function(effect) weighted.mean(effect(b), shares))

  b <- coef(fit, complete = FALSE)
  directions <- t(chol(vcov(fit, complete = FALSE)))
  moves <- matrix(apply(directions, 2, function(direction) {
    derivative_at_zero(function(step) averages(b + step * direction), 1e-3)
  }), length(effects))
  covariance <- tcrossprod(moves)
  reach <- qnorm((1 + level) / 2) * sqrt(diag(covariance))
  list(estimate = averages(b), covariance = covariance, low = averages(b) - reach,
       high = averages(b) + reach,
       counts = c(nrow(rows), nrow(if (is.null(newdata)) data else newdata) - nrow(rows)))
}
