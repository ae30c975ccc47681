# What a fit of multinom reports. Without like_r, it runs as far as it will go.

multinom_result <- function(formula, data, newdata, like_r, weights = NULL, ...) {
  arguments <- list(as.formula(formula), data = quote(data), trace = FALSE, ...)
  environment(arguments[[1]]) <- environment()
  if (!like_r) arguments[c("reltol", "abstol", "maxit")] <- list(1e-16, 0, 5000)
  if (!is.null(weights)) arguments$weights <- as.name(weights)
  fit <- do.call("multinom", arguments)
  by_class <- function(values) unname(rbind(values))
  outputs <- list(
    coefficients = by_class(coef(fit)),
    std_error = matrix(sqrt(diag(vcov(fit))), length(fit$lev) - 1, byrow = TRUE),
    aic = AIC(fit),
    dropped = length(fit$na.action),
    converged = fit$convergence == 0
  )
  # predict.multinom forgets an offset.
  if (!is.null(attr(terms(fit), "offset"))) {
    return(c(outputs, list(probabilities = unname(probabilities_of(fit)))))
  }
  chances <- predict(fit, newdata, type = "probs")
  c(outputs, list(
    probabilities = unname(if (is.matrix(chances)) chances else cbind(1 - chances, chances)),
    classes = as.integer(predict(fit, newdata))
  ))
}
