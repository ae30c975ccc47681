# coxph from survival. Weights, ids and clusters arrive as the names of columns.

fit_cox <- function(formula, data, weights = NULL, cluster = NULL, id = NULL, subset = NULL,
                    iter_max = 20, na_action = "omit", ...) {
  arguments <- list(as.formula(formula), data = quote(data), iter.max = iter_max,
                    na.action = paste0("na.", na_action), ...)
  named <- c(weights = weights, cluster = cluster, id = id, subset = subset)
  for (name in names(named)) arguments[[name]] <- str2lang(named[[name]])
  environment(arguments[[1]]) <- environment()
  do.call("coxph", arguments)
}

# Where the likelihood has no finite maximum, the estimates are arbitrary and only that fact is
# compared. It shows as a standard error of over 30 per standard deviation of a column.
if_finite <- function(fit, outputs) {
  if (length(coef(fit)) > 0) {
    variance <- if (is.null(fit$naive.var)) fit$var else fit$naive.var
    spread <- apply(model.matrix(fit), 2, sd, na.rm = TRUE)
    if (any(diag(variance) * spread^2 > 900)) return(list(finite = FALSE))
  }
  c(list(finite = TRUE), outputs)
}

cox_table <- function(...) {
  fit <- fit_cox(...)
  table <- unname(coef(summary(fit)))
  list(coefficients = table[, 1], std_error = table[, ncol(table) - 2])
}

std_errors <- function(fit, variance) sqrt(diag(variance)) + 0 * coef(fit)

describe_cox <- function(..., like_r) {
  fit <- fit_cox(...)
  robust <- !is.null(fit$naive.var)
  if_finite(fit, list(
    coefficients = coef(fit),
    std_error = std_errors(fit, fit$var),
    naive_std_error = std_errors(fit, if (robust) fit$naive.var else fit$var),
    loglik = fit$loglik,
    tests = unname(c(2 * diff(fit$loglik), fit$wald.test, fit$score, fit$rscore)),
    concordance = unname(fit$concordance[c("concordance", "std")]),
    counts = c(fit$n, fit$nevent, fit$iter),
    robust = robust
  ))
}

cox_residuals <- function(data, collapse, ...) {
  fit <- fit_cox(data = data, ..., x = TRUE)
  used <- setdiff(seq_len(nrow(data)), fit$na.action)
  of_type <- function(type, ...) as.vector(residuals(fit, type, ...))
  types <- c("martingale", "deviance", "score", "schoenfeld", "scaledsch", "dfbeta")
  # survfit warns that a curve at the means of interacting columns describes nobody.
  hazard <- function(centered) suppressWarnings(basehaz(fit, centered = centered))
  if_finite(fit, c(sapply(types, of_type, simplify = FALSE), list(
    collapsed = of_type("score", collapse = data[[collapse]][used], weighted = TRUE),
    time = hazard(TRUE)$time,
    hazard = hazard(TRUE)$hazard,
    log_hazard_at_zero = log(max(hazard(FALSE)$hazard))
  )))
}

cox_predictions <- function(type, newdata = NULL, reference = NULL, se_fit = TRUE, like_r, ...) {
  fit <- fit_cox(...)
  arguments <- list(fit, type = type, se.fit = se_fit)
  arguments$newdata <- newdata
  arguments$reference <- reference
  predicted <- do.call(predict, arguments)
  if_finite(fit, lapply(if (se_fit) predicted else list(fit = predicted), as.vector))
}
