# What to pass to, and compare of, the calls of regressions, margins and latent correlations.

# The fit shows which na.action applied, be it from the call or from options().
model_inputs <- function(arguments, value) {
  if (is.data.frame(value)) stop("method = \"model.frame\"")
  action <- arguments[["na.action"]]
  is_usual <- function(name) identical(action, name) || identical(action, get(name))
  if (!is.null(action) && !any(vapply(c("na.omit", "na.exclude", "na.fail"), is_usual, NA))) {
    stop("an na.action other than na.omit, na.exclude and na.fail")
  }
  arguments$na.action <- if (inherits(value$na.action, "exclude")) "exclude"
  if (is.numeric(arguments[["subset"]])) stop("a subset given by row numbers")
  c(arguments[names(arguments) != "control"], arguments[["control"]])
}

coefficient_outputs <- function(value) {
  list(coefficients = coef(value), std_error = sqrt(diag(vcov(value))) + 0 * coef(value))
}

fit_outputs <- function(value, arguments) {
  c(coefficient_outputs(value), list(deviance = deviance(value), aic = AIC(value)))
}

prediction_outputs <- function(value, arguments) {
  plain <- function(x) if (is.matrix(x)) matrix(x, nrow(x)) else as.vector(x)
  if (is.list(value)) list(fit = plain(value$fit), se_fit = plain(value$se.fit)) else list(fit = plain(value))
}

margins_inputs <- function(arguments, value) {
  if (!inherits(arguments$model, "lm")) stop("the margins of a ", class(arguments$model)[1])
  arguments
}

margins_outputs <- function(value, arguments) {
  by_factor <- !isFALSE(arguments$by_factor)
  arguments <- arguments[!names(arguments) %in% c("by_factor", "level")]
  table <- if (inherits(value, "summary.margins")) value else summary(value)
  at <- names(arguments$at)
  keys <- do.call(paste, c(list(table$factor), lapply(table[at], as.character), sep = " | "))
  found <- list(estimate = setNames(table$AME, keys))
  if (is.null(table$SE)) return(found)
  # Rows in another order than the reruns' would pass for noise, so they get no allowance.
  noise <- if (by_factor) difference_noise(table, arguments) else 0 * table$SE
  c(found, list(std_error = setNames(table$SE, keys), noise = setNames(noise, keys)))
}

cox_outputs <- function(value, arguments) {
  c(coefficient_outputs(value), list(
    loglik = value$loglik,
    concordance = unname(value$concordance[c("concordance", "std")]),
    counts = c(value$n, value$nevent)
  ))
}

hazard_outputs <- function(value, arguments) list(time = value$time, hazard = value$hazard)

multinom_outputs <- function(value, arguments) {
  list(coefficients = as.vector(t(coef(value))), std_error = unname(sqrt(diag(vcov(value)))),
       deviance = value$deviance, edf = value$edf)
}

# With two classes R gives only the second's probability.
class_outputs <- function(value, arguments) {
  if (is.factor(value)) return(list(class = as.character(value)))
  classes <- length(arguments$object$lev)
  list(probabilities = if (classes == 2) unname(cbind(1 - value, value)) else matrix(value, ncol = classes))
}

polycor_outputs <- function(value, arguments) {
  if (is.list(value)) return(list(optimised = unname(value$rho), std_error = sqrt(value$var[1])))
  setNames(list(unname(value)), if (isTRUE(arguments$ML)) "optimised" else "rho")
}

psych_outputs <- function(value, arguments) {
  list(rho = unname(drop(if (is.list(value)) value$rho else value)))
}

# Later stages add nothing to the variance unless the first has a finite population.
survey_inputs <- function(arguments, value) {
  design <- arguments$design
  arguments$design <- NULL
  if (!is.null(arguments[["subset"]])) stop("a subset of a design")
  if (inherits(design, "svyrep.design")) {
    return(c(arguments, list(
      data = design$variables,
      weights = as.vector(unlist(weights(design, "sampling"))),
      repweights = unname(as.matrix(weights(design, "analysis"))),
      scale = design$scale,
      rscales = unname(design$rscales),
      mse = isTRUE(design$mse),
      degf = survey::degf(design)
    )))
  }
  if (!inherits(design, "survey.design2")) stop("a design of class ", class(design)[1])
  sizes <- design$fpc$popsize
  if (!is.null(design$postStrata) || isTRUE(design$pps)) stop("a calibrated or PPS design")
  if (NCOL(sizes) > 1) stop("population sizes for several stages")
  units <- design$cluster[[1]]
  sampled <- ave(seq_along(units), design$strata[[1]], FUN = function(rows) length(unique(units[rows])))
  if (any(sampled != design$fpc$sampsize[, 1])) stop("a subset of a design")
  c(arguments, list(
    data = design$variables,
    weights = unname(1 / design$prob),
    cluster = if (anyDuplicated(units)) as.integer(factor(units)),
    strata = if (design$has.strata) design$strata[[1]],
    fpc = as.vector(sizes)
  ))
}

survey_outputs <- function(value, arguments) c(coefficient_outputs(value), list(df = value$df.residual))

survey_prediction_outputs <- function(value, arguments) {
  variance <- attr(value, "var")
  if (is.matrix(variance)) variance <- diag(variance)
  list(fit = as.vector(value), se_fit = if (!is.null(variance)) sqrt(as.vector(variance)))
}
