# Latent correlations by polycor and psych.

# polycor's optimisers stop early by default; these settings run them to the top.
tight <- list(reltol = 1e-16, maxit = 20000)

polychor_default <- function(counts) {
  list(rho = polycor::polychor(counts))
}

polychor_two_step <- function(counts) {
  start <- polycor::polychor(counts)
  fit <- polycor::polychor(counts, std.err = TRUE, start = start, control = c(tight, ndeps = 1e-4))
  list(rho = fit$rho, std_error = sqrt(fit$var[1]), thresholds = unname(c(fit$row.cuts, fit$col.cuts)))
}

polychor_ml <- function(counts) {
  fit <- polycor::polychor(counts, ML = TRUE, std.err = TRUE, control = tight)
  list(rho = fit$rho, std_error = sqrt(fit$var[1]), thresholds = unname(c(fit$row.cuts, fit$col.cuts)))
}

polyserial_default <- function(x, y) {
  list(rho = polycor::polyserial(x, y))
}

polyserial_likelihood <- function(x, y, ml) {
  control <- if (ml) tight else c(tight, ndeps = 1e-4)
  fit <- polycor::polyserial(x, y, ML = ml, std.err = TRUE, control = control)
  list(rho = unname(fit$rho), std_error = sqrt(fit$var[1]), thresholds = unname(fit$cuts))
}

psych_binary <- function(x, y, counts) {
  list(biserial = psych::biserial(x, y)[1], tetrachoric = psych::tetrachoric(counts)$rho)
}
