# What to pass to, and compare of, mice's calls.

mice_inputs <- function(arguments, value) {
  if (anyNA(arguments[["seed"]])) arguments$seed <- NULL
  arguments
}

# Categories count from 1.
mice_outputs <- function(value, arguments) {
  numbers <- function(i) unname(data.matrix(mice::complete(value, i)))
  list(completed = do.call(rbind, lapply(seq_len(value$m), numbers)), method = unname(value$method),
       predictor_matrix = unname(value$predictorMatrix))
}

complete_inputs <- function(arguments, value) c(arguments, m = arguments$data$m)

# .id is left out because Python labels rows from 0; .imp is compared, less 1.
complete_outputs <- function(value, arguments) {
  frames <- if (is.data.frame(value)) list(value) else unclass(value)
  stacked <- do.call(rbind, unname(frames))
  stacked$.id <- NULL
  if (!is.null(stacked[[".imp"]])) stacked$.imp <- stacked$.imp - 1
  list(frames = length(frames), names = names(stacked), completed = unname(data.matrix(stacked)))
}

ampute_outputs <- function(value, arguments) {
  list(gaps = unname(is.na(value$amp)), pattern = value$cand, prop = value$prop)
}

pool_inputs <- function(arguments, value) {
  fits <- arguments$object
  arguments$object <- unname(if (inherits(fits, "mira")) fits$analyses else unclass(fits))
  arguments
}

pool_outputs <- function(value, arguments) {
  table <- value$pooled
  wanted <- c("estimate", "ubar", "b", "t", "dfcom", "df", "riv", "lambda", "fmi")
  lapply(c(table[wanted], list(std_error = sqrt(table$t))), setNames, as.character(table$term))
}
