# What the port gives by default, where it corrects R's tmle: the package's own fits and targeted
# means, with the variances and the effects on the treated written out from their definitions.

clip <- function(x, low, high) pmin(pmax(x, low), high)
notable <- function(stretch) ifelse(abs(log(stretch)) > log(1.1), stretch, 1)
shifted <- function(p, y, w) {
  plogis(qlogis(p) + coef(glm(y ~ 1, quasibinomial(), offset = qlogis(p), weights = w)))
}

# Each arm's influence curve, from the two estimating equations: the tilt's and the mean's.
arm_curves <- function(fit, y, a, delta, w, bounds, gwt, slope) {
  chance <- cbind(1 - fit$g$g1W, fit$g$g1W) * fit$g.Delta$g1W[, 1:2]
  sapply(1:2, function(j) {
    q <- fit$Qstar[, j]
    bounded <- clip(chance[, j], bounds[1], bounds[2])
    covariate <- if (gwt) 1 else 1 / bounded
    mean_by_tilt <- mean(w * slope(q) * covariate)
    score_by_tilt <- mean(w * slope(q) * covariate * chance[, j] / bounded)
    score <- (a == j - 1) * delta * (y - q) / bounded
    w * (notable(mean_by_tilt / score_by_tilt) * score + q - mean(w * q))
  })
}

# The effect where a is 1, on the unit interval. The columns of q and chance are a = 0 and a = 1.
one_step <- function(y, a, delta, w, q, g, chance, floor, alpha) {
  seen <- pmax(chance, floor)
  w <- w / mean(w * a)
  own <- cbind(seq_along(a), a + 1)
  effect <- function(s) mean(w * s$g * (s$q[, 2] - s$q[, 1]))
  loss <- function(s) {
    of_outcome <- delta * (y * log(s$q[own]) + (1 - y) * log(1 - s$q[own]))
    -sum(w * (of_outcome + log(ifelse(a == 1, s$g, pmax(1 - s$g, floor)))))
  }
  curve <- function(s, stretched) {
    clever <- cbind(-s$g / pmax(1 - s$g, floor), 1) / seen
    pull <- w * s$g * s$q * (1 - s$q) * abs(clever)
    share <- cbind((1 - s$g) / pmax(1 - s$g, floor), 1) * chance / seen
    stretch <- if (stretched) notable(colSums(pull) / colSums(pull * share)) else c(1, 1)
    residual <- stretch[a + 1] * delta * clever[own] * (y - s$q[own])
    w * (residual + a * (s$q[, 2] - s$q[, 1] - effect(s)))
  }
  now <- list(q = q, g = g)
  step <- if (sum(curve(now, FALSE)) > 0) 0.001 else -0.001
  centre <- effect(now)
  repeat {
    direction <- cbind(-now$g / (1 - now$g), 1) / seen
    after <- list(
      q = clip(plogis(qlogis(now$q) + step * direction), 1 - alpha, alpha),
      g = plogis(qlogis(now$g) + step * (now$q[, 2] - now$q[, 1] - centre))
    )
    if (loss(after) >= loss(now)) break
    centre <- effect(now)
    now <- after
  }
  list(estimate = effect(now), curve = curve(now, TRUE))
}

subgroup <- function(arm, fit, given, y, a, delta, w, floor, alpha) {
  g <- fit$g$g1W
  overlap <- cbind(g <= max(g[a == 0]), g >= min(g[a == 1]))
  rows <- overlap[, arm + 1]
  if (min(sum(overlap[a == 1, 1]), sum(overlap[a == 0, 2])) <= 10) {
    rows <- rep(TRUE, length(a))
  } else if (mean(rows[a != arm]) >= 0.9) {
    g[rows] <- shifted(g[rows], a[rows], w[rows])
  } else {
    kept <- cbind(given$W, A = a, .w = w)[rows, ]
    g[rows] <- fitted(glm(as.formula(given$gform), quasibinomial(), kept, weights = .w))
  }
  chance <- sapply(0:1, function(j) {
    counts <- (w * (a == j))[rows]
    share <- weighted.mean(delta[rows], counts)
    if (mean(delta[rows]) > 0.95 || share == 1) return(rep(share, sum(rows)))
    shifted(fit$g.Delta$g1W[rows, j + 1], delta[rows], counts)
  })
  span <- range(given$Y, na.rm = TRUE)
  q <- clip((fit$Qinit$Q[rows, ] - span[1]) / diff(span), 1 - alpha, alpha)
  turn <- if (arm == 1) 1:2 else 2:1
  found <- one_step(
    (y[rows] - span[1]) / diff(span), as.numeric(a[rows] == arm), delta[rows], w[rows], q[, turn],
    cbind(1 - g, g)[rows, arm + 1], chance[, turn], floor, alpha
  )
  scale <- diff(span) * (2 * arm - 1)
  curve <- rep(NA, length(a))
  curve[rows] <- scale * found$curve
  list(estimate = scale * found$estimate, curve = curve)
}

# `given` holds the arguments of tmle().
corrected <- function(given) {
  given <- modifyList(list(family = "gaussian", alpha = 0.9995, target.gwt = FALSE), given)
  fit <- do.call(tmle::tmle, modifyList(given, list(evalATT = FALSE)))
  n <- length(given$Y)
  a <- given$A
  delta <- given$Delta
  y <- ifelse(delta == 1, given$Y, mean(given$Y, na.rm = TRUE))
  w <- if (is.null(given$obsWeights)) rep(1, n) else given$obsWeights / mean(given$obsWeights)
  bounds <- c(given$gbound, 1)
  if (is.null(given$gbound)) bounds <- c(5 / sqrt(sum(delta)) / log(sum(delta)), 1)
  span <- range(given$Y, na.rm = TRUE)
  slope <- function(q) if (is.null(given$fluctuation)) (q - span[1]) * (span[2] - q) else 1
  arms <- arm_curves(fit, y, a, delta, w, bounds, given$target.gwt, slope)
  m <- colMeans(w * unname(fit$Qstar))
  term <- function(estimate, slopes) list(estimate = estimate, curve = drop(arms %*% slopes))
  terms <- list(EY1 = term(m[2], 0:1), EY0 = term(m[1], 1:0), ATE = term(diff(m), c(-1, 1)))
  if (!isFALSE(given$evalATT)) {
    arm <- c(ATT = 1, ATC = 0)
    terms <- c(terms, lapply(arm, subgroup, fit, given, y, a, delta, w, bounds[1], given$alpha))
  }
  if (given$family == "binomial") {
    terms$RR <- term(diff(log(m)), c(-1, 1) / m)
    terms$OR <- term(diff(qlogis(m)), c(-1, 1) / (m * (1 - m)))
  }

  id <- if (is.null(given$id)) seq_len(n) else match(given$id, unique(given$id))
  influence <- sapply(terms, function(term) {
    sizes <- rowsum(as.numeric(!is.na(term$curve)), id)
    ifelse(sizes > 0, rowsum(term$curve, id, na.rm = TRUE) / mean(sizes[sizes > 0]), NA)
  })
  units <- colSums(!is.na(influence))
  scores <- scale(influence, scale = sqrt(units * (units - 1)))
  scores[is.na(scores)] <- 0
  chance <- cbind(1 - fit$g$g1W, fit$g$g1W) * unname(fit$g.Delta$g1W[, 1:2])
  seen <- cbind(1 - a, a) * delta
  low <- chance < bounds[1]
  list(
    estimate = lapply(terms, function(term) unname(term$estimate)),
    covariance = unname(crossprod(scores)),
    influence = unname(replace(influence, is.na(influence), 0)[1:6, ]),
    n_missing = sum(1 - delta),
    positivity = unname(cbind(
      colSums(seen), apply(chance, 2, min), colSums(low), colMeans(low),
      apply(seen / clip(chance, bounds[1], bounds[2]), 2, max)
    ))
  )
}

tmle_corrected <- function(data, covariates, columns, options, seed) {
  set.seed(seed)
  corrected(c(list(W = data[covariates]), arguments_from(data, columns, options, tmle::tmle)))
}
