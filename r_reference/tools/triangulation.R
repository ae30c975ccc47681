# The triangulation estimators as calls of glm, margins and matchit.

# margins' steps and numerical Jacobians need covariates near unit scale. No estimate depends on it.
prepare_cohort <- function(data, roles, covariates) {
  data <- droplevels(na.omit(data[unique(c(unlist(roles), covariates))]))
  for (name in covariates) if (is.numeric(data[[name]])) data[[name]] <- c(scale(data[[name]]))
  for (role in names(roles)) data[[role]] <- data[[roles[[role]]]]
  data
}

# The terms of each model. The term of interest comes last.
model_terms <- function(method, setup) {
  w <- setup$covariates
  z <- if (setup$adjust_z) "Z"
  y0 <- if (setup$adjust_y0) "Y0"
  simulation <- isTRUE(setup$published)
  standard <- c(w, if (!simulation) y0, "Z")
  augmented <- c(w, if (!identical(setup$published, "application")) "Y0", "Z", "I(Y0 * Z)")
  switch(method,
    aT = list(second = "X"),
    CaT = list(second = c(w, z, y0, "X")),
    PSM = list(score = c(setup$matching_covariates, z, y0), second = c(w, z, y0, "X")),
    IV = list(first = standard, second = c(w, y0, "Xhat")),
    CF = list(first = standard, second = c(w, y0, "delta", "deltaZ", "X")),
    DiD = list(second = c(
      "P", sprintf("P:%s", c(w, z)), sprintf("Q:%s", c(setup$prior_covariates, z)), "X", "PX"
    )),
    `POA-IV` = list(first = augmented, second = c(w, "Z", "Y0", "Xhat")),
    `POA-CF` = list(
      first = augmented, second = c(w, "Z", if (simulation) y0 else "Y0", "delta", "deltaZ", "X")
    )
  )
}

outcome_family <- function(method, setup) {
  linear <- switch(as.character(setup$published),
    `FALSE` = c("IV", "DiD", "POA-IV"), `TRUE` = c("IV", "CF")
  )
  if (setup$binary && !method %in% c("aT", linear)) binomial(setup$link) else gaussian()
}

with_first_stage <- function(data, fitted) {
  data$Xhat <- fitted
  data$delta <- data$X - fitted
  data$deltaZ <- data$delta * data$Z
  data
}

# Period by covariate products are made numeric columns, as the authors make them.
both_periods <- function(data, terms) {
  stacked <- rbind(transform(data, Y = Y0, P = 0), transform(data, P = 1))
  columns <- lapply(grep(":", terms, value = TRUE), function(term) {
    period <- if (startsWith(term, "P")) stacked$P else 1 - stacked$P
    model.matrix(reformulate(substring(term, 3)), stacked)[, -1, drop = FALSE] * period
  })
  products <- do.call(cbind, c(list(stacked$P), columns))
  colnames(products) <- paste0("term", seq_len(ncol(products)))
  stacked$PX <- stacked$P * stacked$X
  list(data = cbind(stacked, products), terms = c(colnames(products), "X", "PX"))
}

fit_method <- function(method, data, setup, matched = FALSE) {
  terms <- model_terms(method, setup)
  first <- NULL
  if (!is.null(terms$first)) {
    first <- glm(reformulate(terms$first, "X"), binomial(setup$link), data)
    data <- with_first_stage(data, fitted(first))
  }
  if (!matched) data$averaged <- TRUE
  if (method == "PSM" && !matched) {
    by_controls <- isFALSE(setup$published) && mean(data$X) > 0.5
    pairs <- MatchIt::matchit(
      reformulate(terms$score, "X"), data,
      link = setup$link, estimand = if (by_controls) "ATC" else "ATT"
    )
    data <- as.data.frame(MatchIt::match.data(pairs, data = data))
    if (isFALSE(setup$published)) data$averaged <- data$X != by_controls
  }
  if (method == "DiD") {
    stacked <- both_periods(data, terms$second)
    data <- stacked$data
    terms$second <- stacked$terms
  }
  formula <- reformulate(terms$second, "Y")
  second <- glm(formula, outcome_family(method, setup), data)
  list(method = method, first = first, second = second, data = data, target = tail(terms$second, 1))
}

margins_effect <- function(fit, setup, se = TRUE) {
  found <- margins::margins(
    fit$second, data = fit$data[fit$data$averaged, ], variables = fit$target,
    change = if (isFALSE(setup$published)) c(0, 1) else "dydx", vce = if (se) "delta" else "none"
  )
  column <- function(prefix) found[[paste0(prefix, fit$target)]]
  c(mean(column("dydx_")), if (se) sqrt(column("Var_dydx_")[1]))
}

# Each row's influence on the effect, from the stacked equations and a numerical Jacobian.
stacked_influence <- function(fit, estimate) {
  design <- function(model) model.matrix(model)[, !is.na(coef(model)), drop = FALSE]
  known <- function(model) coef(model)[!is.na(coef(model))]
  scores <- function(family, x, y, beta) {
    eta <- c(x %*% beta)
    mu <- family$linkinv(eta)
    x * (y - mu) * family$mu.eta(eta) / family$variance(mu)
  }
  x1 <- if (!is.null(fit$first)) design(fit$first)
  x2 <- design(fit$second)
  alpha <- if (!is.null(fit$first)) known(fit$first)
  family <- fit$second$family
  equations <- function(theta) {
    a <- theta[seq_along(alpha)]
    b <- theta[length(alpha) + seq_len(ncol(x2))]
    if (length(a)) {
      made <- with_first_stage(fit$data[c("X", "Z")], fit$first$family$linkinv(c(x1 %*% a)))
      for (name in intersect(colnames(x2), c("Xhat", "delta", "deltaZ"))) x2[, name] <- made[[name]]
    }
    at <- function(value) family$linkinv(c(x2 %*% b) + b[[fit$target]] * (value - x2[, fit$target]))
    cbind(
      if (length(a)) scores(fit$first$family, x1, fit$data$X, a),
      scores(family, x2, fit$data$Y, b),
      fit$data$averaged * (at(1) - at(0) - theta[length(theta)])
    )
  }
  theta <- c(alpha, known(fit$second), estimate)
  jacobian <- sapply(seq_along(theta), function(j) {
    step <- replace(0 * theta, j, 1e-5)
    colSums(equations(theta + step) - equations(theta - step)) / 2e-5
  })
  rows <- nrow(x2)
  -c(equations(theta) %*% solve(jacobian, tol = 0)[length(theta), ]) *
    sqrt((rows - 1) / (rows - ncol(x2)))
}

# Each group's total, scaled so that their squares add up to the clustered variance.
group_totals <- function(influence, group, groups = unique(group)) {
  present <- length(unique(group))
  c(tapply(influence, factor(group, groups), sum, default = 0)) * sqrt(present / (present - 1))
}

clustered <- function(influence, group) sum(group_totals(influence, group)^2)

# The variance, and each cluster's share in the error, from which the correlations come.
default_variance <- function(fit, estimate, data, setup) {
  influence <- stacked_influence(fit, estimate)
  groups <- unique(data$G)
  matched <- fit$method == "PSM"
  shares <- group_totals(influence, fit$data$G, groups)
  variance <- if (setup$clustered && length(groups) < 50) {
    rest <- if (matched) fit$data else data
    shares <- sapply(groups, function(group) {
      refit <- fit_method(fit$method, rest[rest$G != group, ], setup, matched)
      at <- function(value) {
        predict(refit$second, replace(refit$data, refit$target, value), type = "response")
      }
      mean((at(1) - at(0))[refit$data$averaged]) - estimate
    })
    sum(shares^2) * (length(groups) - 1) / length(groups)
  } else if (is.null(fit$first) && fit$second$family$family == "gaussian") {
    sandwich::vcovCL(fit$second, cluster = fit$data$G, type = "HC1")[fit$target, fit$target]
  } else {
    sum(shares^2)
  }
  if (matched) {
    by_pair <- clustered(influence, fit$data$subclass)
    by_both <- clustered(influence, paste(fit$data$subclass, fit$data$G))
    variance <- if (setup$clustered) max(by_pair + variance - by_both, by_pair, variance) else by_pair
  }
  list(variance = variance, shares = unname(shares))
}

instrument_strength <- function(fit, setup) {
  first <- fit$first
  last <- tail(coef(summary(first)), 1)
  if (!isFALSE(setup$published)) return(last[, "z value"]^2)
  if (last[, "Std. Error"] > 30) { # separation
    x <- model.matrix(first)
    return(glm.fit(x[, -ncol(x)], first$y, family = first$family)$deviance - first$deviance)
  }
  # sandwich uses the expected information of the last iteration; this is the observed one.
  x <- model.matrix(first)[, !is.na(coef(first))]
  score <- function(eta) {
    mu <- first$family$linkinv(eta)
    (first$y - mu) * first$family$mu.eta(eta) / (mu * (1 - mu))
  }
  eta <- first$linear.predictors
  information <- crossprod(x, x * (score(eta - 1e-4) - score(eta + 1e-4)) / 2e-4)
  influence <- score(eta) * c(x %*% solve(information, tol = 0)[, ncol(x)])
  last[, "Estimate"]^2 / clustered(influence, fit$data$G) * (nrow(x) - ncol(x)) / (nrow(x) - 1)
}

read_call <- function(data, outcome, treatment, covariates = NULL, instrument = NULL,
                      prior_outcome = NULL, prior_covariates = covariates, cluster = NULL,
                      matching_covariates = covariates,
                      link = "logit", adjust_for_instrument = FALSE,
                      adjust_for_prior_outcome = FALSE, as_published = FALSE, family = NULL) {
  roles <- list(Y = outcome, X = treatment, Z = instrument, Y0 = prior_outcome, G = cluster)
  covariates <- unlist(covariates)
  prior_covariates <- unlist(prior_covariates)
  used <- unique(c(covariates, prior_covariates, unlist(matching_covariates)))
  data <- prepare_cohort(data, Filter(length, roles), used)
  if (is.null(cluster)) data$G <- seq_len(nrow(data))
  list(
    data = data, covariates = covariates, prior_covariates = prior_covariates, link = link,
    matching_covariates = unlist(matching_covariates),
    adjust_z = adjust_for_instrument, adjust_y0 = adjust_for_prior_outcome,
    published = as_published, clustered = !is.null(cluster),
    binary = is.null(family) && all(data$Y %in% 0:1)
  )
}

q_statistic <- function(estimates, covariance, published = FALSE) {
  weights <- if (published) 1 / diag(covariance) else solve(covariance, rep(1, length(estimates)))
  mahalanobis(estimates, rep(weighted.mean(estimates, weights), length(estimates)), covariance)
}

hotelling_p <- function(q, df, freedom) {
  pf(q * (freedom - df + 1) / (freedom * df), df, freedom - df + 1, lower.tail = FALSE)
}

without_twins <- function(fits, n) {
  nearly_all <- !is.null(fits$PSM) && nrow(fits$PSM$data) > 0.9 * n
  twins <- c(CF = "IV", `POA-CF` = "POA-IV", PSM = if (nearly_all) "CaT")
  names(fits)[!twins[names(fits)] %in% names(fits)]
}

default_inference <- function(fits, estimate, setup) {
  parts <- Map(default_variance, fits, estimate, list(setup$data), list(setup))
  std_error <- sqrt(sapply(parts, `[[`, "variance"))
  correlation <- cov2cor(crossprod(sapply(parts, `[[`, "shares")))
  freedom <- max(1 / sum(proportions(table(setup$data$G))^2), 2) - 1
  result <- list(
    std_error = std_error, correlation = unname(correlation),
    conf_high = estimate + qt(0.975, freedom) * std_error
  )
  kept <- without_twins(fits, nrow(setup$data))
  if (length(kept) < 2) return(result)
  q <- q_statistic(estimate[kept], (correlation * outer(std_error, std_error))[kept, kept])
  c(result, list(
    q = q, p_value = hotelling_p(q, length(kept) - 1, freedom),
    condition = kappa(correlation[kept, kept], exact = TRUE)
  ))
}

triangulate <- function(methods, ...) {
  setup <- read_call(...)
  fits <- sapply(methods, fit_method, setup$data, setup, simplify = FALSE)
  result <- if (isFALSE(setup$published)) {
    estimate <- sapply(fits, margins_effect, setup, se = FALSE)
    c(list(estimate = estimate), default_inference(fits, estimate, setup))
  } else {
    effects <- sapply(fits, margins_effect, setup)
    list(estimate = setNames(effects[1, ], methods), std_error = setNames(effects[2, ], methods))
  }
  result$n <- nrow(setup$data)
  result$coefficient <- sapply(fits, function(fit) coef(fit$second)[[fit$target]])
  for (fit in Filter(function(fit) !is.null(fit$first), fits)) {
    strength <- instrument_strength(fit, setup)
    if (strength < 10) warning("weak instrument")
    result[[if (startsWith(fit$method, "POA")) "f_product" else "f_instrument"]] <- strength
  }
  result
}

# Each method alone, adjusted for the instrument and the prior outcome wherever it takes them.
each_alone <- function(methods, ...) {
  found <- sapply(methods, function(method) {
    z <- method %in% c("CaT", "PSM", "DiD")
    one <- triangulate(method, ..., adjust_for_instrument = z, adjust_for_prior_outcome = TRUE)
    unname(c(one$estimate, one$std_error))
  })
  list(estimate = found[1, ], std_error = found[2, ])
}

joint_bootstrap <- function(methods, replicates, seed, ...) {
  setup <- read_call(...)
  fit_all <- function(data) sapply(methods, fit_method, data, setup, simplify = FALSE)
  estimate_all <- function(fits) sapply(fits, margins_effect, setup, se = FALSE)
  fits <- fit_all(setup$data)
  estimates <- estimate_all(fits)
  members <- split(seq_len(nrow(setup$data)), factor(setup$data$G, unique(setup$data$G)))
  set.seed(seed)
  draws <- t(replicate(replicates, {
    estimate_all(fit_all(setup$data[unlist(members[sample(length(members), replace = TRUE)]), ]))
  }))
  q <- c(equation_9 = q_statistic(estimates, cov(draws), published = TRUE))
  p_value <- pchisq(q, length(methods) - 1, lower.tail = FALSE)
  kept <- without_twins(fits, Inf)
  if (length(kept) < 2) kept <- methods
  covariance <- cov(draws[, kept])
  freedom <- replicates - 1
  if (setup$clustered) {
    effective <- 1 / sum(proportions(lengths(members))^2)
    covariance <- covariance * effective / (effective - 1)
    freedom <- 1 / (1 / freedom + 1 / (effective - 1))
  }
  q[["generalised"]] <- q_statistic(estimates[kept], covariance)
  p_value[["generalised"]] <- hotelling_p(q[["generalised"]], length(kept) - 1, freedom)
  list(
    draws = unname(draws), correlation = unname(cor(draws)), q = q, p_value = p_value,
    condition = kappa(cor(draws), exact = TRUE)
  )
}

# Q for any estimates, with what its table reports.
q_table <- function(estimate, covariance, df, ratio, as_published, alpha) {
  weights <- if (as_published) 1 / diag(covariance) else solve(covariance, rep(1, length(estimate)))
  pooled <- weighted.mean(estimate, weights)
  q <- q_statistic(estimate, covariance, as_published)
  k <- length(estimate) - 1
  known <- as_published || is.infinite(df)
  critical <- if (known) qchisq(1 - alpha, k) else qf(1 - alpha, k, df - k + 1) * df * k / (df - k + 1)
  list(
    statistic = q, df = k, critical_value = critical, similar = q <= critical,
    p_value = if (known) pchisq(q, k, lower.tail = FALSE) else hotelling_p(q, k, df),
    pooled = if (ratio) exp(pooled) else pooled
  )
}

preference_instrument <- function(data, treatment, cluster, time) {
  rows <- seq_len(nrow(data))
  last <- ave(rows, data[[cluster]], FUN = function(own) own[tail(order(data[[time]][own]), 1)])
  list(kept = rows[rows != last] - 1, preference = data[[treatment]][last][rows != last])
}
