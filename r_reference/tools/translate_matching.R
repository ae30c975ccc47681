# What to compare of MatchIt's calls, beside matchit.R's matched_sets.

matchit_outputs <- function(value, arguments) {
  c(matched_sets(value), list(distance = unname(value$distance), s_weights = unname(value$s.weights)))
}

summary_outputs <- function(value, arguments) {
  unquoted <- function(table) {
    if (!is.null(table)) rownames(table) <- gsub("`", "", rownames(table), fixed = TRUE)
    table
  }
  list(
    nn = value$nn,
    qn = value$qn,
    sum_all = unquoted(value$sum.all),
    sum_matched = unquoted(if (is.null(value$sum.across)) value$sum.matched else value$sum.across),
    reduction = unquoted(value$reduction),
    sum_subclass = if (length(value$sum.subclass)) lapply(value$sum.subclass, unquoted)
  )
}

# Rows that have no names are known in Python by their positions.
frame_outputs <- function(value, arguments) {
  columns <- lapply(value, function(x) if (is.factor(x)) as.character(x) else as.vector(x))
  id <- attr(value, "id")
  units <- names(arguments$object$treat)
  if (!is.null(id) && all(grepl("^[0-9]+$", units))) columns[[id]] <- match(columns[[id]], units) - 1
  list(names = names(value), columns = columns)
}

distance_outputs <- function(value, arguments) list(distances = matrix(value, nrow(value)))
