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
