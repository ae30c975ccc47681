# R's model frames, model matrices and expressions.

# Rounding errors in a column are relative to its largest value.
column_sizes <- function(x) {
  sizes <- apply(abs(x), 2, max, 0, na.rm = TRUE)
  matrix(as.numeric(sizes), nrow(x), ncol(x), byrow = TRUE)
}

describe_matrix <- function(x, frame) {
  offset <- model.offset(frame)
  if (any(is.infinite(x), is.infinite(offset))) stop("infinite values")
  list(
    x = matrix(as.numeric(x), nrow(x), ncol(x)),
    names = paste(colnames(x), collapse = "\n"),
    terms = paste(c("1", labels(terms(frame)))[attr(x, "assign") + 1], collapse = "\n"),
    offset = if (is.null(offset)) numeric(nrow(x)) else as.numeric(offset),
    sizes = column_sizes(x)
  )
}

fitted_frame <- function(formula, data) {
  rownames(data) <- NULL
  frame <- model.frame(as.formula(formula), data, drop.unused.levels = TRUE)
  if (nrow(frame) == 0) stop("no complete row")
  frame
}

model_matrix <- function(formula, data) {
  frame <- fitted_frame(formula, data)
  c(
    describe_matrix(model.matrix(terms(frame), frame), frame),
    list(rows = as.integer(rownames(frame)) - 1, response = as.numeric(model.response(frame)))
  )
}

# The steps that predict.lm takes.
new_matrix <- function(formula, data, newdata, like_r) {
  frame <- fitted_frame(formula, data)
  contrasts <- attr(model.matrix(terms(frame), frame), "contrasts")
  predictors <- delete.response(terms(frame))
  levels <- .getXlevels(terms(frame), frame)
  new <- model.frame(predictors, newdata, na.action = na.pass, xlev = levels)
  describe_matrix(model.matrix(predictors, new, contrasts.arg = contrasts), new)
}

evaluate_expression <- function(expression, data) {
  call <- str2lang(expression)
  value <- eval(call, data)
  list(
    value = rep_len(as.numeric(value), nrow(data)),
    logical = is.logical(value),
    text = deparse(call, width.cutoff = 500, backtick = TRUE)
  )
}

factor_levels <- function(x) {
  made <- factor(x)
  list(levels = levels(made), codes = as.integer(made) - 1)
}
