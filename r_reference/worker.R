# The worker's side of a call: prepare(request), run(), then reply().

base_search <- search()
current <- new.env()
kept_attributes <- c("names", "dim", "dimnames", "levels", "class", "tzone", "units")

# Only plain vectors cross; anything else is refused by its place in the result.
plain <- function(x, place = "the result") {
  if (is.null(x)) return(NULL)
  if (inherits(x, "POSIXlt")) x <- as.POSIXct(x)
  if (isS4(x) && methods::is(x, "Matrix")) x <- as.matrix(x)
  crosses <- typeof(x) %in% c("logical", "integer", "double", "character", "list")
  if (!crosses || inherits(x, "integer64")) {
    stop(place, " is of class ", class(x)[1], ", which has no form in Python", call. = FALSE)
  }
  kept <- attributes(x)[intersect(kept_attributes, names(attributes(x)))]
  kept <- lapply(kept, plain)
  if (is.data.frame(x)) kept$row.names <- plain(.row_names_info(x, 0L))
  attributes(x) <- NULL
  if (is.character(x)) x <- enc2utf8(x)
  if (is.list(x)) {
    labels <- if (is.null(kept[["names"]])) seq_along(x) else kept[["names"]]
    x <- lapply(seq_along(x), function(i) plain(x[[i]], paste0(place, "$", labels[i])))
  }
  attributes(x) <- kept
  x
}

# One call's packages must not mask another's functions.
attach_only <- function(packages) {
  if (identical(packages, current$packages) && identical(search(), current$search)) return()
  current$search <- NULL
  for (name in setdiff(search(), base_search)) {
    suppressWarnings(detach(name, character.only = TRUE, force = TRUE))
  }
  for (name in packages) {
    suppressWarnings(suppressMessages(library(name, character.only = TRUE)))
  }
  current$packages <- packages
  current$search <- search()
}

pin_state <- function() {
  rm(list = ls(globalenv(), all.names = TRUE), envir = globalenv())
  RNGkind("Mersenne-Twister", "Inversion", "Rejection")
  Sys.setlocale("LC_COLLATE", Sys.getlocale("LC_CTYPE"))
  if (capabilities("ICU")) icuSetCollate(locale = "root")
}

guarded <- function(step) {
  if (!is.null(current$error)) return()
  note_warning <- function(w) {
    current$warnings <- union(current$warnings, conditionMessage(w))
    tryInvokeRestart("muffleWarning")
  }
  tryCatch(
    withCallingHandlers(step, warning = note_warning, message = function(m) tryInvokeRestart("muffleMessage")),
    error = function(e) current$error <- paste(conditionMessage(e), collapse = " ")
  )
}

prepare <- function(payload) {
  current$value <- current$error <- current$warnings <- current$options <- NULL
  current$directory <- getwd()
  guarded({
    request <- unserialize(payload)
    attach_only(unlist(request$packages))
    pin_state()
    current$options <- options()
    code <- parse(text = request$source, keep.source = FALSE, encoding = "UTF-8")
    target <- eval(code, new.env(parent = globalenv()))
    if (!is.function(target)) stop("the R code must end in a function")
    # Arguments go by name, so that match.call() and error messages never deparse the data.
    current$frame <- list2env(request$arguments, parent = globalenv())
    arguments <- sapply(names(request$arguments), as.name, simplify = FALSE)
    current$call <- as.call(c(target, arguments))
  })
  current$broken <- !is.null(current$error)
  NULL
}

run <- function() {
  guarded(current$value <- eval(current$call, current$frame))
  NULL
}

reply <- function() {
  refused <- !is.null(current$error)
  guarded(current$value <- plain(current$value))
  failed <- !is.null(current$error)
  answer <- list(
    value = if (!failed) current$value,
    warnings = as.list(enc2utf8(as.character(current$warnings))),
    error = if (failed) enc2utf8(unname(current$error)),
    # Broken code or an unusable result is a fault in the check, not R's refusal of the inputs.
    broken = current$broken || (failed && !refused)
  )
  current$value <- current$frame <- current$call <- NULL
  while (sink.number() > 0) sink()
  if (length(grDevices::dev.list())) grDevices::graphics.off()
  now <- options()[names(current$options)]
  changed <- !as.logical(mapply(identical, now, current$options))
  options(as.list(current$options[changed]))
  setwd(current$directory)
  serialize(answer, NULL, xdr = FALSE, version = 2)
}

options(device = function(...) grDevices::pdf(NULL))
list(prepare, run, reply)
