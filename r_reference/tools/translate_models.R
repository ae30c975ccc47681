# What to compare of an intercepted call's result.

fit_outputs <- function(value, arguments) {
  list(coefficients = coef(value), std_error = sqrt(diag(vcov(value))), deviance = deviance(value))
}

margins_outputs <- function(value, arguments) {
  table <- summary(value)
  at <- names(arguments$at)
  keys <- do.call(paste, c(list(table$factor), lapply(table[at], as.character), sep = " | "))
  list(estimate = setNames(table$AME, keys), std_error = if (!is.null(table$SE)) setNames(table$SE, keys))
}

prediction_outputs <- function(value, arguments) {
  if (is.list(value)) list(fit = unname(value$fit), se_fit = unname(value$se.fit)) else list(fit = unname(value))
}
