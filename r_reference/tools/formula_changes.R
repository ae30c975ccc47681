# A model frame's variables, and how a model matrix moves with one of them. Follows formula.R.

# Richardson's extrapolation of central differences, for a function of one number.
derivative_at_zero <- function(f, step) {
  (8 * (f(step) - f(-step)) - (f(2 * step) - f(-2 * step))) / (12 * step)
}

# The fitted frame's columns on other data, with the offset as one more column.
columns_on <- function(frame, data) {
  predictors <- delete.response(terms(frame))
  new <- suppressWarnings(model.frame(predictors, data, na.action = na.pass,
                                      xlev = .getXlevels(terms(frame), frame)))
  x <- model.matrix(predictors, new)
  unname(cbind(x, if (is.null(model.offset(new))) 0 else model.offset(new)))
}

column_slopes <- function(frame, data, variable) {
  derivative_at_zero(function(step) {
    data[[variable]] <- data[[variable]] + step
    columns_on(frame, data)
  }, 1e-4)
}

matrix_changes <- function(formula, data, variable, value) {
  frame <- fitted_frame(formula, data)
  data <- data[as.integer(rownames(frame)), ]
  slopes <- column_slopes(frame, data, variable)
  data[[variable]] <- value
  list(slopes = slopes, sizes = column_sizes(slopes), changed = columns_on(frame, data))
}

frame_variables <- function(formula, data, storage) {
  frame <- fitted_frame(formula, data)
  x <- model.matrix(terms(frame), frame)
  kept <- frame[-c(attr(terms(frame), "response"), attr(terms(frame), "offset"))]
  numbers <- lapply(kept, function(each) if (is.character(each)) factor(each) else each)
  list(variables = as.numeric(unlist(lapply(numbers, unclass))),
       logical = unname(rep(sapply(kept, is.logical), sapply(kept, NCOL))),
       x = matrix(x, nrow(x)),
       index = as.integer(rownames(x)) - 1,
       dropped = length(attr(frame, "na.action")))
}
