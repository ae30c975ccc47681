# A small simulation study, and the performance measures of Morris, White and Crowther.

# A row for each term: estimate, SE and df. The ratio is a log. Each can fail in its own way.
analyse_sample <- function(x) {
  n <- length(x)
  found <- rbind(
    mean = c(mean(x), sd(x) / sqrt(n), n - 1),
    ratio = c(if (x[2] > -0.5) log(mean(x^2)) else NA, sqrt(2 / n), Inf),
    median = c(if (x[3] < 1.5) median(x) else NA, NA, Inf),
    first = c(x[1], if (x[4] > 0) 1 else NA, Inf)
  )
  if (x[1] > 1.8) found[] <- NA
  found
}

mean_with_mcse <- function(values) c(mean(values), sd(values) / sqrt(length(values)))

root_with_mcse <- function(squares) {
  found <- mean_with_mcse(squares)
  sqrt(found[1]) * c(1, found[2] / (2 * found[1]))
}

share_with_mcse <- function(hit) c(mean(hit), sqrt(mean(hit) * (1 - mean(hit)) / length(hit)))

performance_of <- function(b, se, low, high, centre, truth, null) {
  tested <- !is.na(b) & !is.na(se)
  kept <- b[!is.na(b)]
  c(
    length(kept), sum(is.na(b)), mean_with_mcse(kept), mean_with_mcse(kept - centre),
    sd(kept) * c(1, 1 / sqrt(2 * length(kept) - 2)),
    mean_with_mcse((kept - centre)^2), root_with_mcse((kept - centre)^2),
    length(kept) - sum(tested), root_with_mcse(se[tested]^2),
    share_with_mcse((low <= truth & truth <= high)[tested]),
    share_with_mcse((null < low | high < null)[tested])
  )
}

simulation_study <- function(replicates, seed, streams, truth, level = 0.95, null = NULL,
                             log = FALSE, ...) {
  set.seed(seed)
  seeds <- if (streams == "listed") seed + seq_len(replicates)
  if (streams == "own") seeds <- floor(runif(replicates) * (2^31 - 1))
  found <- sapply(seq_len(replicates), simplify = "array", function(i) {
    if (streams != "one") set.seed(seeds[i])
    analyse_sample(rnorm(6, 0.3))
  })
  terms <- rownames(found)
  is_ratio <- terms == "ratio"
  reported <- function(working) replace(working, is_ratio, exp(working[is_ratio]))
  half <- qt((1 + level) / 2, found[, 3, ]) * found[, 2, ]
  low <- reported(found[, 1, ] - half)
  high <- reported(found[, 1, ] + half)
  low["mean", ] <- pmin(pmax(low["mean", ], -0.75), 1.25)
  high["mean", ] <- pmin(pmax(high["mean", ], -0.75), 1.25)
  b <- if (log) found[, 1, ] else reported(found[, 1, ])
  truth <- unlist(truth)[terms]
  centre <- replace(truth, is_ratio & log, base::log(truth[is_ratio]))
  null <- if (is.null(null)) as.numeric(is_ratio) else rep(null, 4)
  measures <- t(sapply(1:4, function(j) {
    performance_of(b[j, ], found[j, 2, ], low[j, ], high[j, ], centre[j], truth[j], null[j])
  }))
  replicate <- rep(seq_len(replicates) - 1, each = 4)
  rows <- cbind(replicate, c(reported(found[, 1, ])), c(found[, 2, ] + 0 * b), c(low), c(high))
  whole <- sum(is.na(b["mean", ]))
  list(
    performance = unname(replace(measures, is.na(measures), NaN)),
    rows = unname(replace(rows, is.na(rows), NaN)), failures = sum(is.na(b)) - 3 * whole
  )
}
