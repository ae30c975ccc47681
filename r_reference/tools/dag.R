# A DAG drawn with base R alone: one vectorised call per node, for the subjects still followed.

rbern <- function(n, prob) rbinom(n, 1, prob)
rconst <- function(n, const) rep_len(const, n)
rshifted <- function(n, shift) shift + rexp(n) - runif(n)
rcat.b1 <- function(n, probs) rcat.b0(n, probs) + 1
rcat.b0 <- function(n, probs) {
  u <- runif(n)
  probs <- probs[rep_len(seq_len(nrow(probs)), n), , drop = FALSE]
  vapply(seq_len(n), function(i) sum(cumsum(probs[i, ]) < u[i]), numeric(1))
}

one_per_time <- function(nodes) {
  steps <- list()
  for (spec in nodes) {
    for (time in if (is.null(spec$t)) -1 else spec$t) {
      steps[[if (time < 0) spec$name else paste0(spec$name, "_", time)]] <- c(spec, time = time)
    }
  }
  steps
}

value_at <- function(expression, data, time) {
  by_time <- function(x, at) drop(do.call(cbind, data[paste0(deparse(substitute(x)), "_", at)]))
  across <- function(reduce) function(x) reduce(matrix(x, nrow = length(data[["ID"]])))
  meanings <- list(t = time, `[` = by_time, c = cbind, sum = across(rowSums), mean = across(rowMeans))
  eval(str2lang(as.character(expression)), c(meanings, data))
}

draw_steps <- function(steps, n, attributes = list()) {
  data <- c(list(ID = seq_len(n)), lapply(rev(attributes), rep, n))
  followed <- rep(TRUE, n)
  for (column in names(steps)[order(sapply(steps, function(step) step$time))]) {
    step <- steps[[column]]
    values <- rep(NA_real_, n)
    if (any(followed)) {
      parameters <- lapply(step$parameters, value_at, lapply(data, `[`, followed), step$time)
      values[followed] <- do.call(step$distr, c(list(n = sum(followed)), parameters))
    }
    data[[column]] <- values
    if (!is.null(step$efu)) {
      followed <- followed & !((values == 1 & value_at(step$efu, data, step$time)) %in% TRUE)
    }
  }
  data
}

draw_dag <- function(nodes, n, rndseed, actions = NULL, latent = NULL) {
  lapply(c(list(observed = list()), actions), function(action) {
    steps <- one_per_time(nodes)
    replaced <- one_per_time(action$nodes)
    for (column in names(replaced)) {
      steps[[column]][c("distr", "parameters")] <- replaced[[column]][c("distr", "parameters")]
    }
    set.seed(rndseed)
    data <- draw_steps(steps, n, as.list(action$attributes))
    data <- data[!names(data) %in% latent]
    c(list(columns = paste(names(data), collapse = " ")), data)
  })
}
