# Run a script as Rscript would, and describe what it leaves in the workspace.

is_quit <- function(statement) {
  is.call(statement) && is.name(statement[[1]]) && as.character(statement[[1]]) %in% c("q", "quit")
}

# Calls before(line) and after(line) around each statement. A closing quit() ends nothing early.
run_script <- function(code, directory, before = function(line) NULL, after = function(line) NULL,
                       keep_going = FALSE) {
  setwd(directory)
  statements <- parse(text = code, keep.source = TRUE, encoding = "UTF-8")
  lines <- vapply(attr(statements, "srcref"), function(place) place[[1]], 0L)
  for (i in seq_along(statements)) {
    if (i == length(statements) && is_quit(statements[[i]])) {
      status <- eval(match.call(base::quit, statements[[i]])$status, globalenv())
      if (keep_going || is.null(status) || status == 0) break
      stop("line ", lines[i], ": it quits with status ", status, call. = FALSE)
    }
    before(lines[i])
    tryCatch(eval(statements[[i]], globalenv()), error = function(e) {
      if (!keep_going) stop("line ", lines[i], ": ", conditionMessage(e), call. = FALSE)
    })
    after(lines[i])
  }
  NULL
}

is_column <- function(x) {
  is.atomic(x) && !is.null(x) && !is.complex(x) && !is.raw(x) && !inherits(x, "integer64")
}

# list(data =), list(fit =), list(parts =) or list(other = its class).
describe <- function(x, depth = 0) {
  if (is_column(x)) return(list(data = x))
  if (is.data.frame(x) && all(vapply(x, function(v) is_column(v) && NCOL(v) == 1, NA))) {
    # scale() leaves a matrix of one column.
    for (at in which(vapply(x, is.matrix, NA))) x[[at]] <- x[[at]][, 1]
    return(list(data = x))
  }
  # Any other frame goes column by column, so that an odd one does not hide the rest.
  if (is.object(x) && !is.data.frame(x)) {
    estimate <- tryCatch(stats::coef(x), error = function(e) NULL)
    covariance <- tryCatch(as.matrix(stats::vcov(x)), error = function(e) NULL)
    if (is.numeric(estimate) && is.null(dim(estimate)) && !is.null(names(estimate))) {
      fit <- list(coefficients = estimate)
      if (NROW(covariance) == length(estimate)) {
        fit$std_error <- stats::setNames(sqrt(diag(covariance)), names(estimate))
      }
      return(list(fit = fit))
    }
  } else if (is.list(x) && length(x) && depth < 10) {
    labels <- if (is.null(names(x))) rep("", length(x)) else names(x)
    labels[!nzchar(labels)] <- which(!nzchar(labels)) - 1
    return(list(parts = stats::setNames(lapply(x, describe, depth + 1), make.unique(labels))))
  }
  list(other = class(x)[1])
}

# Each variable with the line that last changed it, in that order.
workspace <- function(code, directory) {
  # The script's own get() or c(), or a package's, must not stand in for base R's in this file.
  home <- environment(workspace)
  parent.env(home) <- .BaseNamespaceEnv
  seen <- new.env()
  changed_on <- integer()
  run_script(code, directory, after = function(line) {
    for (name in ls(globalenv())) {
      now <- list(get(name, globalenv()))
      if (!identical(now, seen[[name]])) {
        seen[[name]] <- now
        changed_on <<- c(changed_on[names(changed_on) != name], stats::setNames(line, name))
      }
    }
  })
  changed_on <- changed_on[names(changed_on) %in% ls(globalenv())]
  lapply(names(changed_on), function(name) {
    list(name = name, line = changed_on[[name]], value = describe(get(name, globalenv())))
  })
}
