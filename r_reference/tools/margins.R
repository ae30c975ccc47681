# The margins package, on the fits of glm.R.

margins_table <- function(formula, data, family = NULL, link = NULL, weights = NULL,
                          newdata = NULL, robust = NULL, like_r = NULL, ...) {
  fit <- fit_model(formula, data, family, link, weights)
  if (is.null(newdata)) newdata <- if (is.null(fit$na.action)) data else data[-fit$na.action, ]
  covariance <- if (is.null(robust)) vcov(fit) else sandwich::vcovHC(fit, type = robust)
  table <- summary(margins::margins(fit, data = newdata, vcov = covariance, ...))
  at <- names(list(...)$at)
  keys <- do.call(paste, c(list(table$factor), lapply(table[at], as.character), sep = " | "))
  list(estimate = setNames(table$AME, keys),
       std_error = setNames(table$SE, keys),
       rounding = rounding_factor(fit),
       noise = setNames(difference_noise(table, list(fit, data = newdata, vcov = covariance, ...)), keys))
}

# R's own rounding noise in each standard error, tenfold. A step that is a little longer, and
# coefficients moved in their last digits as another row order moves them, round afresh. The noise
# comes in jumps, which five tries can miss, so it is at least one: the effect's last bit, over the
# step, times the coefficients' errors.
difference_noise <- function(table, arguments) {
  eps <- if (is.null(arguments[["eps"]])) 1e-7 else arguments$eps
  gaps <- lapply(1:5, function(k) {
    arguments$eps <- eps * (1 + k * 2e-5)
    arguments[[1]]$coefficients <- arguments[[1]]$coefficients * (1 + k * 1e-13)
    abs(summary(suppressWarnings(do.call(margins::margins, arguments)))$SE - table$SE)
  })
  jump <- .Machine$double.eps * abs(table$AME) / eps * sum(sqrt(diag(arguments$vcov)))
  pmax(10 * do.call(pmax, gaps), jump)
}

# The same averages with no step at all: stats::D differentiates the fitted mean, first in each
# variable and then in each coefficient. The model's variables must be numeric.
symbolic_margins <- function(formula, data, family, link, weights = NULL) {
  fit <- fit_model(formula, data, family, link, weights)
  columns <- gsub("I\\(", "(", gsub(":", "*", sub("(Intercept)", "1", names(coef(fit)), fixed = TRUE)))
  b <- paste0(".b", seq_along(columns))
  eta <- paste0("(", paste(b, "*", columns, collapse = " + "), ")")
  means <- c(identity = "%s", log = "exp(%s)", logit = "1 / (1 + exp(-%s))", probit = "pnorm(%s)",
             cloglog = "1 - exp(-exp(%s))", inverse = "1 / %s", "1/mu^2" = "1 / sqrt(%s)")
  fitted_mean <- str2lang(sprintf(means[[link]], eta))
  values <- c(data[rownames(data) %in% names(fitted(fit)), ], setNames(coef(fit), b))
  average <- function(expression) mean(eval(expression, values))
  effects <- sapply(all.vars(as.formula(formula))[-1], function(variable) {
    slope <- D(fitted_mean, variable)
    gradient <- sapply(b, function(name) average(D(slope, name)))
    whitened <- backsolve(qr.R(fit$qr), gradient, transpose = TRUE)
    c(average(slope), sqrt(summary(fit)$dispersion * sum(whitened^2)))
  })
  list(estimate = effects[1, ], std_error = effects[2, ], rounding = rounding_factor(fit))
}

timed_margins <- function(formula, data, family) {
  table <- summary(margins::margins(fit_model(formula, data, family), data = data))
  list(estimate = setNames(table$AME, table$factor), std_error = setNames(table$SE, table$factor))
}

timed_marginaleffects <- function(formula, data, family) {
  table <- marginaleffects::avg_slopes(fit_model(formula, data, family), newdata = data)
  list(estimate = setNames(table$estimate, table$term),
       std_error = setNames(table$std.error, table$term))
}
