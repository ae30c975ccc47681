# multinom from nnet.

multinom_as_called <- function(formula, data, weights = NULL, like_r, ...) {
  arguments <- list(as.formula(formula), data = quote(data), trace = FALSE, Hess = TRUE, ...)
  if (!is.null(weights)) arguments$weights <- as.name(weights)
  fit <- do.call("multinom", arguments)
  list(
    coefficients = as.vector(t(coef(fit))),
    std_error = unname(sqrt(diag(vcov(fit)))),
    probabilities = as.vector(probabilities_of(fit)),
    deviance = fit$deviance,
    edf = fit$edf
  )
}

probabilities_of <- function(fit) {
  fitted <- fitted(fit)
  if (ncol(fitted) == 1) cbind(1 - fitted, fitted) else fitted
}

# multinom run as far as it will go, on orthonormal columns with the same span as those of x.
multinom_in_full <- function(x, y, weights = rep(1, nrow(x))) {
  decomposed <- qr(x * sqrt(weights / sum(weights)))
  kept <- seq_len(decomposed$rank)
  basis <- matrix(0, ncol(x), decomposed$rank)
  basis[decomposed$pivot[kept], ] <- solve(qr.R(decomposed)[kept, kept])
  columns <- x %*% basis
  fit <- multinom(y ~ 0 + columns, weights = weights, reltol = 1e-16, abstol = 0, maxit = 5000,
                  Hess = TRUE, trace = FALSE)
  list(fit = fit, basis = basis, probabilities = probabilities_of(fit))
}

multinom_maximum <- function(formula, data, weights = NULL) {
  frame <- model.frame(as.formula(formula), data, drop.unused.levels = TRUE)
  used <- setdiff(seq_len(nrow(data)), attr(frame, "na.action"))
  prior <- if (is.null(weights)) rep(1, length(used)) else data[[weights]][used]
  full <- multinom_in_full(model.matrix(terms(frame), frame), model.response(frame), prior)
  # At or near separation some direction has a standard error above 10 in the typical logit.
  # The optimiser cannot place the maximum along it, so only that fact is compared.
  if (min(eigen(full$fit$Hessian, TRUE, TRUE)$values) < 0.01) return(list(determined = FALSE))
  back <- diag(ncol(full$probabilities) - 1) %x% full$basis
  back[rowSums(abs(back)) == 0, ] <- NA
  list(
    determined = TRUE,
    coefficients = drop(back %*% as.vector(t(coef(full$fit)))),
    std_error = sqrt(rowSums(back %*% solve(full$fit$Hessian) * back)),
    probabilities = as.vector(full$probabilities),
    deviance = full$fit$deviance,
    edf = full$fit$edf
  )
}
