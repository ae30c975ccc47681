# What to pass to, and compare of, tmle and SuperLearner, beside tmle.R's tmle_terms.

as_covariates <- function(x, prefix) {
  if (is.data.frame(x)) return(x)
  x <- as.matrix(x)
  if (is.null(colnames(x))) colnames(x) <- paste0(prefix, seq_len(ncol(x)))
  as.data.frame(x)
}

refuse_bart <- function(learners) {
  if (any(grepl("bart", learners))) stop("BART's random draws, which are not followed seed for seed")
}

# A fit with Z is a list of two.
tmle_levels <- function(value) if (inherits(value, "tmle.list")) unclass(value) else list(value)

tmle_inputs <- function(arguments, value) {
  fit <- tmle_levels(value)[[1]]
  models <- fit[c("Qinit", "g", "g.Z", "g.Delta")]
  refuse_bart(unlist(lapply(models, function(model) if (is.list(model)) names(model$coef))))
  if (is.null(arguments$Qform) && is.null(arguments[["Q"]])) {
    refuse_bart(unlist(if (is.null(arguments$Q.SL.library)) eval(formals(tmle::tmle)$Q.SL.library) else arguments$Q.SL.library))
  }
  arguments$W <- as_covariates(arguments$W, "W")
  arguments
}

tmle_outputs <- function(value, arguments) {
  levels <- lapply(tmle_levels(value), tmle_terms)
  joined <- function(part) {
    labels <- if (length(levels) == 1) "" else paste0(", z = ", 0:1)
    unlist(unname(Map(function(level, label) {
      setNames(unlist(level[[part]]), paste0(names(level[[part]]), label))
    }, levels, labels)))
  }
  list(estimate = joined("estimate"), std_error = sqrt(joined("variance")))
}

ensemble_inputs <- function(arguments, value) {
  refuse_bart(value$libraryNames)
  for (name in intersect(c("X", "newX"), names(arguments))) {
    if (!is.null(arguments[[name]])) arguments[[name]] <- as_covariates(arguments[[name]], "X")
  }
  if (!is.null(arguments$family)) arguments$family <- value$family$family
  arguments
}

ensemble_outputs <- function(value, arguments) {
  list(coef = value$coef, cv_risk = value$cvRisk, predictions = as.vector(value$SL.predict),
       library_predict = unname(value$library.predict))
}

ensemble_prediction_outputs <- function(value, arguments) list(predictions = as.vector(value$pred))
