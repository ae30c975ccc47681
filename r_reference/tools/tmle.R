# Calls of tmle and SuperLearner. Options arrive under the port's names.

# Small forests and short chains keep the checks quick. The packages look learners up globally.
local(envir = globalenv(), {
  SL.smallForest <- function(...) SuperLearner::SL.randomForest(..., ntree = 15)
  SL.shortBart <- function(...) tmle::tmle.SL.dbarts2(..., ntree = 30, ndpost = 150, nskip = 50)
})

under_r_names <- function(options, fun) {
  known <- names(formals(fun))
  names(options) <- known[match(names(options), gsub(".", "_", tolower(known), fixed = TRUE))]
  options
}

# "SL.glm screen.corP" stands for c("SL.glm", "screen.corP").
as_library <- function(entries) if (any(grepl(" ", entries))) strsplit(entries, " ") else entries

# `columns` names the columns of `data` that fill arguments such as id.
arguments_from <- function(data, columns, options, fun) {
  libraries <- grepl("library$", names(options))
  options[libraries] <- lapply(options[libraries], as_library)
  values <- lapply(columns, function(name) {
    if (length(name) == 1) data[[name]] else as.matrix(data[name])
  })
  under_r_names(c(values, options), fun)
}

call_tmle <- function(data, covariates, columns, options, seed) {
  arguments <- arguments_from(data, columns, options, tmle::tmle)
  if (is.null(arguments$A)) arguments["A"] <- list(NULL)
  set.seed(seed)
  do.call(tmle::tmle, c(list(W = data[covariates]), arguments))
}

# Ratios are reported as logs, the scale of their variances.
tmle_terms <- function(fit) {
  terms <- fit$estimates[c("EY1", "EY0", "ATE", "ATT", "ATC", "RR", "OR")]
  terms <- Filter(function(term) !is.null(term[["psi"]]), terms)
  field <- function(plain, logged) lapply(terms, function(term) c(term[[logged]], term[[plain]])[1])
  list(estimate = field("psi", "log.psi"), variance = field("var.psi", "var.log.psi"), terms = terms)
}

tmle_estimates <- function(data, covariates, columns, options, seed) {
  tmle_terms(call_tmle(data, covariates, columns, options, seed))[c("estimate", "variance")]
}

tmle_in_full <- function(data, covariates, columns, options, seed) {
  fit <- call_tmle(data, covariates, columns, options, seed)
  found <- tmle_terms(fit)
  arms <- if (is.null(found$terms$EY0)) 2 else 1:2
  first <- function(values) unname(as.matrix(values)[1:4, , drop = FALSE])
  out <- list(
    estimate = found$estimate,
    variance = found$variance,
    limits = lapply(found$terms, function(term) unname(term$CI)),
    qinit = first(fit$Qinit$Q[, arms]),
    qstar = first(fit$Qstar[, arms]),
    g = first(fit$g$g1W),
    g_delta = first(fit$g.Delta$g1W[, arms]),
    epsilon = unname(fit$epsilon[arms]),
    retained = paste(fit$W.retained, collapse = " "),
    next_uniform = runif(1)
  )
  if (!is.null(options[["b"]])) {
    spread <- function(term) sqrt(unname(c(term[["bs.var"]], term[["bs.var.log.psi"]])))
    out$bootstrap_error <- lapply(found$terms, spread)
    out$bootstrap_limits <- lapply(found$terms, function(term) unname(term$bs.CI.twosided))
  }
  out
}

tmle_direct <- function(data, covariates, columns, options, seed) {
  levels <- lapply(call_tmle(data, covariates, columns, options, seed), tmle_terms)
  joined <- function(part) {
    labelled <- Map(function(level, z) {
      setNames(level[[part]], paste0(names(level[[part]]), ", z = ", z))
    }, levels, 0:1)
    do.call(c, labelled)
  }
  list(estimate = joined("estimate"), variance = joined("variance"), next_uniform = runif(1))
}

# The mean over seeds, and the spread from seed to seed.
tmle_over_seeds <- function(data, covariates, columns, options, seeds) {
  runs <- sapply(seeds, function(seed) {
    found <- lapply(tmle_estimates(data, covariates, columns, options, seed), unlist)
    c(found$estimate, setNames(sqrt(found$variance), paste("SE of", names(found$variance))))
  })
  list(mean = rowMeans(runs), error_of_difference = apply(runs, 1, sd) * sqrt(2 / length(seeds)))
}

# One run, for timing. R's spread over seeds would take many, so a quarter of the standard error
# stands in for it.
tmle_once <- function(...) {
  found <- lapply(tmle_estimates(...), unlist)
  list(mean = found$estimate, error_of_difference = sqrt(found$variance) / 4)
}

# The column `fold` gives validRows. as_matrix and like_r are for the port alone.
call_ensemble <- function(data, covariates, columns, options, seed, like_r = TRUE) {
  if (!is.null(options$cvcontrol)) {
    options$cvcontrol <- under_r_names(options$cvcontrol, SuperLearner::SuperLearner.CV.control)
  }
  if (!is.null(columns$fold)) {
    folds <- lapply(unique(data[[columns$fold]]), function(k) which(data[[columns$fold]] == k))
    options$cvcontrol <- list(V = length(folds), validRows = folds)
  }
  columns$fold <- options$as_matrix <- NULL
  arguments <- arguments_from(data, columns, options, SuperLearner::SuperLearner)
  x <- data[covariates]
  set.seed(seed)
  do.call(SuperLearner::SuperLearner, c(list(X = x, newX = x[1:6, , drop = FALSE]), arguments))
}

ensemble_weights <- function(...) {
  fit <- call_ensemble(...)
  list(coef = unname(fit$coef), predictions = as.vector(fit$SL.predict))
}

ensemble <- function(...) {
  fit <- call_ensemble(...)
  list(
    coef = unname(fit$coef),
    cv_risk = unname(fit$cvRisk),
    predictions = as.vector(fit$SL.predict),
    library_predict = unname(fit$library.predict),
    library_out_of_fold = unname(fit$Z[1:4, , drop = FALSE]),
    library_best = unname(fit$library.predict[, which.min(fit$cvRisk)]),
    first_fold = fit$validRows[[1]] - 1,
    next_uniform = runif(1)
  )
}
