# Run a script with the ported functions masked, noting each call's arguments and outputs.
# The masks stand first on the search path, so packages' own calls never meet them.

MASKS <- "rparity masks"

# By place in the script: the bytes and the number of the runs that are kept, and the runs left out.
new_log <- function(most) {
  counts <- list(bytes = new.env(), kept = new.env(), left = new.env())
  list2env(c(list(busy = FALSE, line = 0L, entries = list(), results = list(), most = most), counts))
}

as_text <- function(expression) paste(trimws(deparse(expression, 500L)), collapse = " ")

is_table <- function(x) is.data.frame(x) && all(vapply(x, is_plain_column, NA))
is_plain_column <- function(x) is_column(x) && NCOL(x) == 1

# list(result = an earlier call), list(data =), list(parts =) or list(code = what cannot cross).
describe_argument <- function(value, expression, log) {
  for (id in if (is.object(value)) rev(names(log$results))) {
    if (identical(value, log$results[[id]])) return(list(result = as.integer(id)))
  }
  if (is.null(value) || is_column(value) || is_table(value)) return(list(data = value))
  if (is.data.frame(value)) return(list(data = as.data.frame(value)[vapply(value, is_plain_column, NA)]))
  if (inherits(value, "formula")) return(list(data = as_text(formula(value))))
  if (inherits(value, "family")) {
    variance <- if (is.null(value$varfun)) "" else sprintf(", variance = '%s'", value$varfun)
    return(list(data = sprintf("%s(link = '%s'%s)", value$family, value$link, variance)))
  }
  if (is.list(value) && !is.object(value) && !anyDuplicated(names(value))) {
    return(list(parts = lapply(value, function(part) describe_argument(part, expression, log))))
  }
  list(code = substr(as_text(expression), 1, 2000), class = class(value)[1])
}

# A formula may reach outside its data. Python's cannot, so bring those variables in.
gather_variables <- function(values, log) {
  at <- Position(function(x) inherits(x, "formula"), values)
  if (is.na(at)) return(values)
  model <- values[[at]]
  data <- values[["data"]]
  if (!is.null(data)) data <- tryCatch(as.data.frame(data), error = function(e) NULL)
  reach <- function(names) mget(names, environment(model), inherits = TRUE, ifnotfound = list(NULL))
  outside <- reach(setdiff(all.vars(model), c(names(data), ".")))
  found <- Filter(is_plain_column, outside)
  matrices <- Filter(function(x) is.matrix(x) && is.numeric(x) && ncol(x) > 1, c(outside, as.list(data)))
  for (name in intersect(names(matrices), all.vars(model))) {
    parts <- matrix_columns(name, matrices[[name]])
    if (any(names(parts) %in% c(names(data), names(outside)))) next
    model <- with_columns(model, name, lapply(names(parts), as.name))
    found <- c(found, parts)
  }
  rows <- if (is.null(data)) max(0, lengths(found)) else nrow(data)
  constants <- found[lengths(found) != rows]
  columns <- found[lengths(found) == rows]
  if (length(columns) && "." %in% all.vars(model) && !is.null(data)) model <- formula(terms(model, data = data))
  filled_in <- function(expression) do.call(substitute, list(expression, constants))
  if (length(constants)) {
    for (variable in as.list(attr(terms(model, allowDotAsName = TRUE), "variables"))[-1]) {
      if (is.call(variable)) log$renamed[[as_text(variable)]] <- as_text(filled_in(variable))
    }
  }
  values[[at]] <- structure(filled_in(as.call(as.list(model))), class = "formula")
  if (is.null(data) && length(columns)) data <- data.frame(row.names = seq_len(rows))
  for (name in names(columns)) data[[name]] <- without_names(columns[[name]])
  if (!is.null(data)) values$data <- data
  values
}

matrix_columns <- function(name, x) {
  labels <- if (is.null(colnames(x))) seq_len(ncol(x)) else colnames(x)
  setNames(lapply(seq_along(labels), function(j) x[, j]), paste0(name, labels))
}

# A matrix becomes cbind(...) as the response, and the sum of its columns as a term.
with_columns <- function(model, name, columns) {
  in_terms <- function(part) {
    if (identical(part, as.name(name))) return(call("(", Reduce(function(a, b) call("+", a, b), columns)))
    is_operator <- is.call(part) && as_text(part[[1]]) %in% c("+", "-", "*", ":", "(")
    if (is_operator) as.call(c(part[[1]], lapply(part[-1], in_terms))) else part
  }
  if (length(model) == 3 && identical(model[[2]], as.name(name))) model[[2]] <- as.call(c(quote(cbind), columns))
  model[[length(model)]] <- in_terms(model[[length(model)]])
  model
}

# With a constant written into the formula, the term I(x^k) is named I(x^2).
rename_terms <- function(output, renamed) {
  for (old in names(renamed)) {
    rename <- function(labels) if (!is.null(labels)) gsub(old, renamed[[old]], labels, fixed = TRUE)
    if (is.matrix(output)) dimnames(output) <- lapply(dimnames(output), rename)
    names(output) <- rename(names(output))
  }
  output
}

without_names <- function(x) if (is.factor(x)) x else as.vector(x)

# Each argument is evaluated once, and the call then holds its value.
evaluate_arguments <- function(call, frame, target) {
  values <- list()
  labels <- if (is.null(names(call))) rep("", length(call)) else names(call)
  labels[!nzchar(labels)] <- paste0("..", which(!nzchar(labels)) - 1)
  positions <- seq_along(call)[-1]
  in_data <- labels %in% target$columns
  for (i in c(positions[!in_data[positions]], positions[in_data[positions]])) {
    expression <- call[[i]]
    if (missing(expression)) next
    data <- if (in_data[i] && is.list(values[["data"]])) values[["data"]]
    if (labels[i] %in% target$quoted) {
      value <- if (is.language(expression)) as_text(expression) else expression
    } else if (is.name(expression) && as.character(expression) %in% names(data)) {
      value <- as.character(expression)
    } else {
      value <- eval(expression, if (is.null(data)) frame else data, frame)
      if (is.call(expression) && !is.language(value) && !in_data[i]) call[i] <- list(value)
    }
    if (labels[i] == "family" && is.function(value)) value <- value()
    values[labels[i]] <- list(value)
  }
  list(call = call, values = values)
}

method_for <- function(real, name, object) {
  # An alias such as resid dispatches under another name.
  name <- c(names(utils::isS3stdGeneric(real)), name)[1]
  for (class in c(class(object), "default")) {
    method <- utils::getS3method(name, class, optional = TRUE, envir = environment(real))
    if (!is.null(method)) return(method)
  }
  real
}

intercept <- function(targets, real, call, frame, log) {
  text <- substr(as_text(call), 1, 300)
  call[[1]] <- as.call(list(base::`::`, as.name(targets[[1]]$package), as.name(targets[[1]]$name)))
  run_real <- function(call) {
    was_busy <- log$busy
    on.exit(log$busy <- was_busy)
    log$busy <- TRUE
    eval(call, frame)
  }
  if (log$busy) return(run_real(call))

  target <- targets[[1]]
  signature <- real
  if ("UseMethod" %in% all.names(body(real)) && length(call) > 1) {
    call <- match.call(real, call, envir = frame)
    object <- eval(call[[2]], frame)
    if (is.call(call[[2]]) && !is.language(object)) call[2] <- list(object)
    classes <- vapply(targets, function(each) c(each$on, "default")[1], "")
    target <- targets[stats::na.omit(match(c(class(object), "default"), classes))[1]][[1]]
    is_ours <- is.object(object) && !is.null(describe_argument(object, NULL, log)$result)
    if (is.null(target) || !(is.null(target$on) || is_ours)) return(eval(call, frame))
    signature <- method_for(real, target$name, object)
    if (!names(call)[2] %in% names(formals(signature))) names(call)[2] <- ""
  }
  site <- paste(log$line, text)
  if (sum(log$kept[[site]]) >= log$most$runs || sum(log$bytes[[site]]) >= log$most$bytes) {
    log$left[[site]] <- sum(log$left[[site]], 1)
    return(run_real(call))
  }
  entry <- list(target = target$index, line = log$line, text = text, site = site)
  written <- match.call(signature, call, envir = frame)
  given <- evaluate_arguments(written, frame, target)
  if (target$random) {
    if (!exists(".Random.seed", globalenv())) set.seed(NULL)
    entry$random_seed <- get(".Random.seed", globalenv())
  }
  keep <- function(entry) {
    log$entries[[length(log$entries) + 1]] <- entry
    log$kept[[site]] <- sum(log$kept[[site]], 1)
    log$bytes[[site]] <- sum(log$bytes[[site]], utils::object.size(entry))
  }
  value <- withCallingHandlers(
    run_real(given$call),
    error = function(e) keep(c(entry, problem = paste("R refuses it:", conditionMessage(e)[1])))
  )
  keep(c(entry, describe_call(value, given$values, written, target, log)))
  if (is.object(value) && !is_column(value) && class(value)[1] != "data.frame") {
    log$results[[as.character(length(log$entries))]] <- value
  }
  value
}

is_output <- function(x) {
  is.null(x) || is_column(x) || is_table(x) || (is.list(x) && !is.object(x) && all(vapply(x, is_output, NA)))
}

describe_call <- function(value, arguments, written, target, log) {
  seed <- get0(".Random.seed", globalenv())
  on.exit({
    log$busy <- FALSE
    if (!is.null(seed)) assign(".Random.seed", seed, globalenv())
  })
  log$busy <- TRUE
  failure <- "not ported:"
  tryCatch(
    suppressWarnings({
      gathered <- if (is.null(target$r_inputs)) arguments else target$r_inputs(arguments, value)
      failure <- "its result cannot be read:"
      if (target$formula) gathered <- gather_variables(gathered, log)
      expressions <- as.list(written)[names(gathered)]
      described <- Map(describe_argument, gathered, expressions, list(log))
      symbols <- lapply(Filter(is.name, expressions), as.character)
      outputs <- lapply(target$outputs(value, arguments), rename_terms, log$renamed)
      if (!is_output(outputs)) stop("an output is no vector, matrix, data frame or list of those")
      list(arguments = described, symbols = symbols, outputs = outputs)
    }),
    error = function(e) list(problem = paste(failure, conditionMessage(e)[1]))
  )
}

# The function that a name would find if it were not masked.
unmasked <- function(name) get0(name, parent.env(as.environment(MASKS)), mode = "function")

attach_masks <- function(targets, log) {
  by_name <- split(targets, vapply(targets, function(each) each$name, ""))
  mask <- function(name, find) {
    force(name)
    function(...) {
      real <- find(name)
      if (is.null(real)) stop("could not find function \"", name, "\"")
      ours <- Filter(function(each) {
        isNamespaceLoaded(each$package) && identical(real, getExportedValue(each$package, name))
      }, by_name[[name]])
      call <- sys.call()
      # A package can reach a mask by looking a name up in the script's workspace.
      caller <- topenv(parent.frame())
      is_inner <- isNamespace(caller) && !isBaseNamespace(caller)
      if (length(ours) && !is_inner) return(intercept(ours, real, call, parent.frame(), log))
      call[[1]] <- real
      eval(call, parent.frame())
    }
  }
  masks <- sapply(names(by_name), mask, unmasked, simplify = FALSE)
  masks[["::"]] <- function(pkg, name) {
    name <- as.character(substitute(name))
    real <- getExportedValue(as.character(substitute(pkg)), name)
    if (name %in% names(by_name) && !log$busy) mask(name, function(name) real) else real
  }
  masks[c("library", "require")] <- lapply(list(base::library, base::require), function(real) {
    function(...) {
      call <- sys.call()
      call[[1]] <- real
      on.exit(if (match(MASKS, search()) > 2) {
        detach(MASKS, character.only = TRUE)
        attach(masks, name = MASKS, warn.conflicts = FALSE)
      })
      invisible(eval(call, parent.frame()))
    }
  })
  attach(masks, name = MASKS, warn.conflicts = FALSE)
}

intercepted_calls <- function(code, directory, targets, keep_going, most) {
  log <- new_log(most)
  sources <- unique(vapply(targets, function(each) each$files, ""))
  defined <- lapply(sources, function(text) {
    scope <- new.env(parent = globalenv())
    eval(parse(text = text, encoding = "UTF-8"), scope)
    scope
  })
  targets <- lapply(targets, function(each) {
    for (part in c("outputs", "r_inputs")) {
      if (is.null(each[[part]])) next
      each[[part]] <- eval(parse(text = each[[part]]), defined[[match(each$files, sources)]])
    }
    each
  })
  attach_masks(targets, log)
  on.exit(if (MASKS %in% search()) detach(MASKS, character.only = TRUE))
  stopped <- tryCatch(
    run_script(code, directory, before = function(line) log$line <- line, keep_going = keep_going),
    error = conditionMessage
  )
  list(calls = log$entries, left = as.list(log$left), stopped = stopped)
}
