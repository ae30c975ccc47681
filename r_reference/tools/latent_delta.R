# Latent correlations solved to full precision, with the delta method by numerical derivatives.

# The estimate at these frequencies, and its SE.
by_delta_method <- function(estimate, counts) {
  slopes <- sapply(which(counts > 0), function(i) {
    step <- replace(0 * counts, i, 1e-4 * counts[i])
    (estimate(counts + step) - estimate(counts - step)) / (2 * step[i])
  })
  c(estimate(counts), sqrt(sum(counts[counts > 0] * slopes^2)))
}

edges_of <- function(counts) c(-40, qnorm(head(cumsum(counts), -1) / sum(counts)), 40)

two_step <- function(counts) {
  cells <- function(f, rho) {
    corr <- matrix(c(1, rho, rho, 1), 2)
    at <- Vectorize(function(a, b) f(c(a, b), corr))
    t(diff(t(diff(outer(edges_of(rowSums(counts)), edges_of(colSums(counts)), at)))))
  }
  chances <- function(rho) cells(function(x, corr) mvtnorm::pmvnorm(upper = x, corr = corr), rho)
  score <- function(rho) {
    slope <- cells(function(x, corr) mvtnorm::dmvnorm(x, sigma = corr), rho)
    sum((counts * slope / chances(rho))[counts > 0])
  }
  near <- optimize(function(rho) -sum(counts * log(pmax(chances(rho), 1e-300))), c(-0.99, 0.99))
  uniroot(score, near$minimum + c(-1e-3, 1e-3), tol = 1e-15)$root
}

by_moments <- function(x, ranks, w) {
  moments <- cov.wt(cbind(x, ranks), w / sum(w), method = "ML")$cov
  moments[1, 2] / sqrt(moments[1, 1]) / sum(dnorm(edges_of(c(rowsum(w, ranks)))))
}

latent_correlations <- function(x, y, items) {
  rows <- na.omit(data.frame(x, ranks = as.integer(factor(y))))
  serial <- function(ranks) by_delta_method(function(w) by_moments(rows$x, ranks, w), rep(1, nrow(rows)))
  high <- rows$ranks > 1
  share <- mean(high)
  binary <- function(a, b) {
    counts <- unclass(table(a, b)) * 1
    by_delta_method(two_step, replace(counts, counts == 0, 0.5))
  }
  counts <- table(items[, 1], items[, 2])
  list(
    polychor = by_delta_method(two_step, unclass(table(findInterval(x, c(-0.5, 0.4)), y)) * 1),
    polyserial = serial(rows$ranks), biserial = serial(high) * sqrt(1 - 1 / nrow(rows)),
    from_pearson = cor(rows$x, high) * sqrt(share * (1 - share)) / dnorm(qnorm(share)),
    tetrachoric = binary(items[, 1], items[, 2]),
    from_odds_ratio = if (all(counts > 0)) two_step(counts) else NaN,
    matrix = c(combn(ncol(items), 2, function(at) binary(items[, at[1]], items[, at[2]])[1]))
  )
}

# The two-step maximum, or the bound that beats it. Integration keeps a rare cell's digits.
integrated_polychor <- function(counts) {
  a <- edges_of(rowSums(counts))
  b <- edges_of(colSums(counts))
  seen <- which(counts > 0, arr.ind = TRUE)
  log_likelihood <- function(rho) sum(counts[seen] * log(1e-300 + apply(seen, 1, function(at) {
    integrate(function(x) {
      low <- (b[at[2]] - rho * x) / sqrt(1 - rho^2)
      high <- (b[at[2] + 1] - rho * x) / sqrt(1 - rho^2)
      dnorm(x) * ifelse(low > 0, pnorm(-low) - pnorm(-high), pnorm(high) - pnorm(low))
    }, max(a[at[1]], -9), min(a[at[1] + 1], 9), rel.tol = 1e-12, abs.tol = 0, stop.on.error = FALSE)$value
  })))
  tried <- c(-0.9999, 0.9999, optimize(log_likelihood, c(-0.999, 0.999), maximum = TRUE, tol = 1e-10)$maximum)
  list(rho = tried[which.max(sapply(tried, log_likelihood) + c(1e-6, 1e-6, 0))])
}
