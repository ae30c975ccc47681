# The bootstrap of a regression, of rows or of clusters, with base R's sample.

bootstrap_glm <- function(formula, data, family, replicates, seed, cluster = NULL) {
  group <- if (is.null(cluster)) seq_len(nrow(data)) else data[[cluster]]
  members <- split(seq_len(nrow(data)), factor(group, unique(group)))
  set.seed(seed)
  draws <- t(replicate(replicates, {
    rows <- unlist(members[sample(length(members), replace = TRUE)], use.names = FALSE)
    coef(glm(as.formula(formula), family, data[rows, ]))
  }))
  list(
    std_error = apply(draws, 2, sd), correlation = unname(cor(draws)),
    conf_low = apply(draws, 2, quantile, 0.025), conf_high = apply(draws, 2, quantile, 0.975)
  )
}

# A mean, a ratio and a statistic that some resamples lack, with every interval at one level.
bootstrap_statistics <- function(data, replicates, seed, level, cluster = NULL) {
  statistic <- function(x) c(mean(x), log(mean(x^2)), if (max(x) == max(data$x)) median(x) else NA)
  members <- split(data$x, if (is.null(cluster)) seq_along(data$x) else data[[cluster]])
  set.seed(seed)
  draws <- t(replicate(replicates, statistic(unlist(members[sample(length(members), replace = TRUE)]))))
  covariance <- cov(draws, use = "pairwise.complete.obs")
  tails <- c(1 - level, 1 + level) / 2
  critical <- qt(tails, if (is.null(cluster)) Inf else length(members) - 1)
  limits <- cbind(
    statistic(data$x) + outer(sqrt(diag(covariance)), critical),
    t(apply(draws, 2, quantile, tails, na.rm = TRUE, names = FALSE))
  )
  limits[2, ] <- exp(limits[2, ])
  if (anyNA(draws)) warning("failed resamples")
  list(covariance = covariance, limits = limits)
}
