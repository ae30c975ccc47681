as_ordered <- function(data, ordered) {
  for (name in ordered) data[[name]] <- factor(data[[name]], levels(data[[name]]), ordered = TRUE)
  data
}

impute <- function(data, seed, ..., ordered = NULL, method = NULL, like_r = FALSE) {
  options <- list(...)
  names(options) <- sub("_([a-z])", "\\U\\1", names(options), perl = TRUE)
  data <- as_ordered(data, ordered)
  if (is.list(method)) method <- replace(mice::make.method(data), names(method), unlist(method))
  do.call(mice::mice, c(list(data, method = method, seed = seed, printFlag = FALSE), options))
}

# Gaps by imputations, column after column, with categories as their numbers.
filled_gaps <- function(imputed) {
  gaps <- is.na(imputed$data)
  numbers <- function(i) data.matrix(mice::complete(imputed, i))[gaps]
  matrix(as.double(unlist(lapply(seq_len(imputed$m), numbers))), ncol = imputed$m)
}

# Evaluates a call while noting whether mice meets a tie that only rounding error breaks, and for
# each visit to a variable, whether it has met none so far.
watching_ties <- function(call) {
  tied <- FALSE
  untied <- list()
  on_visit <- function(name) untied[[name]] <<- c(untied[[name]], !tied)
  on_eigen <- function(found) {
    last <- length(found$values)
    if (found$values[last] >= 1e-4 * found$values[1]) return()
    weights <- sort(abs(found$vectors[, last]), decreasing = TRUE)
    tied <<- tied || weights[1] - weights[2] < 1e-8 || found$values[last - 1] < 1e-10
  }
  on_match <- function(frame) {
    means <- sort(frame$yhatobs[!duplicated(frame$x[frame$ry, , drop = FALSE])])
    close <- 1e-10 * max(abs(means))
    perfect_fit <- frame$parm$sigma < close
    # Three or more classes are scored by a singular vector whose sign comes from rounding.
    free_sign <- min(nlevels(factor(frame$y)), ncol(frame$x)) > 2 && is.factor(frame$y)
    tied <<- tied || perfect_fit || free_sign || any(diff(means) < close)
  }
  inside <- asNamespace("mice")
  on.exit({
    untrace("eigen", where = baseenv())
    untrace("mice.impute.pmm", where = inside)
    untrace("sampler.univ", where = inside)
  })
  trace("eigen", exit = bquote(.(on_eigen)(returnValue())), print = FALSE, where = baseenv())
  trace("mice.impute.pmm", exit = bquote(.(on_match)(environment())), print = FALSE, where = inside)
  trace("sampler.univ", exit = bquote(.(on_visit)(j)), print = FALSE, where = inside)
  list(value = call, tied = tied, untied = untied)
}

# For each draw by polyreg or polr, how far its uniforms lie from the edges between classes.
class_margins <- function(data, ...) {
  margins <- list()
  on_draw <- function(frame) {
    if (is.null(frame$un)) return()
    edges <- apply(frame$post, 1, cumsum)
    margins[[length(margins) + 1]] <<- (edges - frame$un)[-nrow(edges), ]
  }
  inside <- asNamespace("mice")
  imputers <- c("mice.impute.polyreg", "mice.impute.polr")
  on.exit(for (name in imputers) untrace(name, where = inside))
  for (name in imputers) {
    trace(name, exit = bquote(.(on_draw)(environment())), print = FALSE, where = inside)
  }
  suppressWarnings(impute(data, ...))
  margins
}

# The least margin of any draw, in units of how far the edges move when a column that is far from
# zero changes in its last bits. Infinite without such a column.
clearance <- function(data, ...) {
  is_far <- function(x) is.numeric(x) && abs(mean(x, na.rm = TRUE)) > 100 * sd(x, na.rm = TRUE)
  far <- which(vapply(data, is_far, NA))
  if (!length(far)) return(Inf)
  margins <- class_margins(data, ...)
  nudged <- function(bits) {
    data[far] <- data[far] * (1 + bits * 2^-52)
    moved <- function(before, after) min(abs(before)) / max(abs(after - before))
    min(Inf, unlist(Map(moved, margins, class_margins(data, ...))), na.rm = TRUE)
  }
  min(sapply(c(1, 3, 5), nudged))
}

imputations <- function(...) {
  # An optimised BLAS can give equal rows unequal predictions, which reorders tied donors.
  options(matprod = "internal")
  watched <- watching_ties(impute(...))
  imputed <- watched$value
  following <- runif(1)
  optimises <- any(imputed$method %in% c("polyreg", "polr"))
  active <- imputed$method != ""
  filled <- filled_gaps(imputed)
  spread <- apply(data.matrix(imputed$data), 2, sd, na.rm = TRUE)
  spread[is.na(spread)] <- 0
  by_variable <- function(x) matrix(x[active, , ], sum(active))
  # A chain's mean follows the last visit of its iteration.
  steps <- c(imputed$m, imputed$iteration)
  before_tie <- function(flags) t(apply(array(flags, c(length(flags) / prod(steps), steps)), 2:3, all))
  untied <- unlist(lapply(watched$untied[names(which(active))], before_tie))
  list(
    imputed = filled,
    early_chain_mean = by_variable(imputed$chainMean),
    untied = matrix(as.logical(untied), sum(active), byrow = TRUE),
    chain_mean = by_variable(imputed$chainMean),
    chain_var = by_variable(imputed$chainVar),
    method = unname(imputed$method),
    predictor_matrix = unname(imputed$predictorMatrix),
    following = following,
    gap_sd = array(rep(spread, imputed$nmis), dim(filled)),
    variable_sd = matrix(spread[active], sum(active), imputed$m * imputed$iteration),
    tied = watched$tied,
    clearance = if (optimises) clearance(...) else Inf
  )
}

first_completed <- function(...) {
  imputed <- impute(...)
  list(imputed = filled_gaps(imputed))
}

proportional_odds <- function(x, y, weights) {
  fit <- suppressWarnings(MASS::polr(factor(y) ~ x, weights = weights))
  list(
    slopes = unname(coef(fit)),
    cuts = unname(fit$zeta),
    deviance = fit$deviance,
    converged = fit$convergence == 0,
    slope_scale = 1 / apply(x, 2, sd)
  )
}

pooled_table <- function(fits, dfcom) {
  pooled <- mice::pool(fits, dfcom = dfcom)
  table <- summary(pooled, type = "all", conf.int = TRUE)
  wanted <- c(
    "estimate", "std.error", "p.value", "conf.low", "conf.high",
    "ubar", "b", "t", "dfcom", "df", "riv", "lambda", "fmi"
  )
  columns <- lapply(table[wanted], setNames, as.character(table$term))
  setNames(columns, sub(".", "_", wanted, fixed = TRUE))
}

fit_and_pool <- function(completed, formula, family, dfcom = NULL) {
  fit <- function(data) {
    if (family == "cox") return(survival::coxph(as.formula(formula), data))
    glm(as.formula(formula), family, data)
  }
  pooled_table(lapply(completed, fit), dfcom)
}

impute_and_pool <- function(data, seed, formula, family, ...) {
  fit_and_pool(mice::complete(impute(data, seed, ...), "all"), formula, family)
}

amputation <- function(data, seed, like_r = FALSE, ...) {
  set.seed(seed)
  amputed <- mice::ampute(data, ...)
  scores <- rep(NA_real_, nrow(data))
  for (i in seq_along(amputed$scores)) scores[amputed$cand == i] <- amputed$scores[[i]]
  list(
    gaps = as.vector(is.na(amputed$amp) %*% 2^(seq_along(data) - 1)),
    pattern = amputed$cand,
    scores = scores,
    prop = amputed$prop,
    following = runif(1)
  )
}

amputed_counts <- function(data, seed, ...) {
  set.seed(seed)
  list(gaps = unname(colSums(is.na(mice::ampute(data, ...)$amp))))
}
