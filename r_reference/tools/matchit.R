# Options arrive under the port's names, with formulas as text and calipers as a list.
as_r_options <- function(options) {
  for (name in names(options)) {
    value <- options[[name]]
    if (is.character(value) && length(value) == 1 && startsWith(value, "~")) {
      options[[name]] <- as.formula(value)
    }
  }
  if (is.list(options$caliper)) {
    options$caliper <- setNames(unlist(options$caliper), sub("^[.]score$", "", names(options$caliper)))
  }
  if (!is.null(options$grouping)) options$grouping <- lapply(options$grouping, unname)
  options$like_r <- NULL
  setNames(options, gsub("_", ".", names(options), fixed = TRUE))
}

call_matchit <- function(formula, data, options, seed = 1) {
  set.seed(seed)
  do.call(MatchIt::matchit, c(list(as.formula(formula), data = data), as_r_options(options)))
}

matched_sets <- function(m) {
  out <- list(weights = unname(m$weights), discarded = unname(m$discarded))
  if (!is.null(m$match.matrix)) {
    out$match_matrix <- matrix(match(m$match.matrix, names(m$treat)) - 1, nrow(m$match.matrix))
  }
  if (!is.null(m$subclass)) out$subclass <- as.integer(m$subclass)
  out$caliper <- as.vector(m$caliper)
  out$q_cut <- unname(m$q.cut)
  out
}

match_units <- function(formula, data, options, seed = 1) {
  matched_sets(call_matchit(formula, data, options, seed))
}

match_scores <- function(formula, data, options) {
  # BLAS rounds equal rows differently, which would move units across the edge of the support.
  old <- base::options(matprod = "internal")
  on.exit(base::options(old))
  m <- call_matchit(formula, data, c(options, list(method = NULL)))
  list(distance = unname(m$distance), discarded = unname(m$discarded))
}

# A variance ratio over a constant is rounding noise in R, so it is blanked.
# So is the raw difference that it prints for equal means, which becomes 0.
balance_table <- function(table, columns, rows) {
  rownames(table) <- gsub("`", "", rownames(table), fixed = TRUE)
  flat <- vapply(columns[rownames(table)], function(x) length(unique(x[rows])) == 1, NA)
  table[flat, "Var. Ratio"] <- NA
  table[which(abs(table[, 3]) < 1e-14 * abs(table[, 1]) & abs(table[, 3]) < 1e-8), 3] <- 0
  table
}

balance_columns <- function(m, data, options) {
  x <- MatchIt:::.process_X(m, options$addlvariables, data)
  columns <- setNames(asplit(x, 2), gsub("`", "", colnames(x), fixed = TRUE))
  plain <- names(columns)
  for (a in if (isTRUE(options$interactions)) plain) {
    for (b in plain) {
      columns[[if (a == b) paste0(a, "\u00b2") else paste(a, "*", b)]] <- columns[[a]] * columns[[b]]
    }
  }
  c(columns, list(distance = m$distance))
}

match_summary <- function(formula, data, options, summary = list(), added_weights = NULL) {
  m <- MatchIt::add_s.weights(call_matchit(formula, data, options), added_weights, data)
  asked <- as_r_options(summary)
  s <- do.call(base::summary, c(list(m, data = data), asked))
  columns <- balance_columns(m, data, asked)
  control <- m$treat == 0 & (if (is.null(m$s.weights)) TRUE else m$s.weights > 0)
  after <- if (is.null(s$sum.across)) s$sum.matched else s$sum.across
  out <- list(nn = s$nn)
  if (!is.null(s$sum.all)) out$sum_all <- balance_table(s$sum.all, columns, control)
  if (!is.null(after)) out$sum_matched <- balance_table(after, columns, control & m$weights > 0)
  out$reduction <- s$reduction
  out$qn <- s$qn
  for (name in names(s$sum.subclass)) {
    rows <- control & m$subclass %in% sub("Subclass ", "", name)
    out$sum_subclass[[name]] <- balance_table(s$sum.subclass[[name]], columns, rows)
  }
  out
}

time_match_and_summary <- function(formula, data, options) {
  s <- summary(call_matchit(formula, data, options))
  list(nn = s$nn, sum_matched = if (is.null(s$sum.across)) s$sum.matched else s$sum.across)
}

match_frames <- function(formula, data, options, group = "all") {
  m <- call_matchit(formula, data, options)
  plain <- function(frame) {
    columns <- as.list(frame)[intersect(c("id", "age", "distance", "weights", "subclass"), names(frame))]
    c(lapply(columns, as.numeric), list(names = names(frame)))
  }
  kept <- MatchIt::match_data(m, group = group, data = data)
  out <- list(match_data = c(plain(kept), list(row = as.numeric(rownames(kept)))))
  if (!is.null(m$match.matrix)) out$get_matches <- plain(MatchIt::get_matches(m, data = data))
  out
}

time_frames <- function(formula, data, options) {
  m <- call_matchit(formula, data, options)
  list(shapes = c(dim(MatchIt::match_data(m, data = data)), dim(MatchIt::get_matches(m, data = data))))
}

distance_matrix <- function(metric, formula, data, options) {
  measure <- getExportedValue("MatchIt", paste0(metric, "_dist"))
  list(distances = unname(do.call(measure, c(list(as.formula(formula), data), as_r_options(options)))))
}

# Many matchings share the least total distance, so only that and the sets' sizes are compared.
match_optimally <- function(formula, data, options) {
  m <- call_matchit(formula, data, c(options, list(method = "optimal", tol = 1e-7)))
  seekers <- match(rownames(m$match.matrix), names(m$treat))[row(m$match.matrix)]
  partners <- match(m$match.matrix, names(m$treat))
  gaps <- if (is.matrix(options$distance)) {
    treated <- ifelse(m$treat[seekers] == 1, seekers, partners)
    options$distance[cbind(cumsum(m$treat)[treated], cumsum(1 - m$treat)[seekers + partners - treated])]
  } else if (is.null(m$distance)) {
    x <- MatchIt:::transform_covariates(as.formula(formula), data, method = options$distance)
    sqrt(rowSums((x[seekers, , drop = FALSE] - x[partners, , drop = FALSE])^2))
  } else {
    abs(m$distance[seekers] - m$distance[partners])
  }
  list(total = sum(gaps, na.rm = TRUE), pairs = sum(!is.na(partners)), sets = nlevels(m$subclass))
}
