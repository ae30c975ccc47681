# The simulations of the triangulation paper, from its equations and its authors' conventions.

# `as_printed` follows the paper's appendix: no noise, and a linear chance of treatment.
draw_cohort <- function(section, scenario, effect, as_printed = FALSE) {
  n <- 5000
  event <- function(p) rbinom(n, 1, pmin(pmax(p, 0), 1))
  Z <- rep(rbinom(50, 1, 0.5), each = 100)
  U <- rnorm(n)
  W0 <- rnorm(n)
  W1 <- 1.3 * W0 + rnorm(n)
  noise <- matrix(rnorm(3 * n, 4), n) * !as_printed
  if (section == 3) {
    U <- U * (scenario >= 5)
    Y0 <- event(0.2 + 0.04 * U + 0.03 * W0 + 0.05 * noise[, 1])
    further <- 1.5 * Y0 * (scenario %% 2 == 0) + 0.25 * noise[, 2]
    direct <- 0.1 * Z * (scenario %in% c(3, 4, 7, 8)) + 0.01 * noise[, 3]
  } else {
    Y0 <- event(0.3 + 0.04 * U * (scenario == 3) + 0.03 * W0)
    further <- 1.5 * Y0 + 2.5 * Y0 * Z
    direct <- 0.1 * Z + 0.1 * Y0 * (scenario == 2)
  }
  X <- event((if (as_printed) identity else plogis)(1 + 2.5 * Z + 1.5 * (U + W1 + W0) + further))
  data.frame(Z, W0, W1, Y0, X, Y1 = event(0.3 + 0.04 * U + effect * X + 0.01 * W1 + direct))
}

marginal_effect <- function(target, others, family, data, over = data, ...) {
  fit <- glm(reformulate(c(target, others), "Y1"), family, data)
  found <- summary(margins::margins(fit, data = over, variables = target, ...))
  unname(c(found$AME, found$SE))
}

with_residuals <- function(data, terms, z = data$Z) {
  data$Xhat <- fitted(glm(reformulate(terms, "X"), binomial, data))
  data$delta <- data$X - data$Xhat
  data$deltaZ <- data$delta * z
  data
}

stacked_periods <- function(data) {
  periods <- with(data, data.frame(
    Y1 = c(Y0, Y1), W = c(W0, W1), X, Z, P = rep(0:1, each = nrow(data))
  ))
  periods[c("PX", "PW", "PZ")] <- periods$P * periods[c("X", "W", "Z")]
  periods
}

estimate_methods <- function(methods, data, section, scenario, z = data$Z, cf_y0 = NULL) {
  invalid <- section == 4 || scenario %in% c(3, 4, 7, 8)
  y0 <- if (section == 4 && scenario == 2) "Y0"
  if (section == 4 && scenario != 2) cf_y0 <- "Y0"
  standard <- with_residuals(data, c("W1", "Z"), z)
  augmented <- if (section == 4) with_residuals(data, c("W1", "Y0 * Z"))
  periods <- stacked_periods(data)
  controls <- c("W1", "delta", "deltaZ")
  unname(sapply(methods, function(method) {
    switch(method,
      CaT = marginal_effect("X", c("W1", if (invalid) "Z", y0), binomial, data),
      IV = marginal_effect("Xhat", c("W1", y0), gaussian, standard),
      CF = marginal_effect("X", c(controls, cf_y0), gaussian, standard),
      DiD = marginal_effect(
        "PX", c("P", "X", "W", "PW", if (invalid) c("Z", "PZ")), binomial, periods
      ),
      `POA-IV` = marginal_effect("Xhat", c("W1", "Z", "Y0"), binomial, augmented),
      `POA-CF` = marginal_effect("X", c(controls, "Z", y0), binomial, augmented)
    )
  }))
}

simulate_replicates <- function(section, scenario, effect, replicates, seed) {
  methods <- c("CaT", "IV", "CF", "DiD", if (section == 4) c("POA-IV", "POA-CF"))
  set.seed(seed)
  found <- replicate(
    replicates, estimate_methods(methods, draw_cohort(section, scenario, effect), section, scenario)
  )
  list(estimate = c(found[1, , ]), std_error = c(found[2, , ]))
}

# Table 3's resamples of one cohort. CF takes Z by position, and Y0 except in scenario 2.
simulate_resamples <- function(scenario, resamples, seed) {
  set.seed(seed)
  data <- draw_cohort(3, scenario, 0.1)
  found <- replicate(resamples, estimate_methods(
    c("CaT", "CF", "DiD"), data[sample(nrow(data), replace = TRUE), ], 3, scenario,
    z = data$Z, cf_y0 = if (scenario != 2) "Y0"
  ))
  list(estimate = c(found[1, , ]))
}

start_scenario <- function(section, scenario, seed = NULL) {
  authors <- c(6015, 17170, 9511, 22107, 985, 4575, 25709, 19871)
  set.seed(if (is.null(seed)) authors[scenario] else seed + scenario - 1)
  if (section == 4) for (cohort in 1:1000) runif(75050)
}

# The first replicates behind a section's tables: with the effect, then without, in each scenario.
section_start <- function(section, replicates, seed = NULL) {
  methods <- c("CaT", "IV", "CF", "DiD", if (section == 4) c("POA-IV", "POA-CF"))
  runs <- list()
  for (scenario in seq_len(if (section == 3) 8 else 3)) for (effect in c(0.1, 0)) {
    if (section == 4 || effect > 0) start_scenario(section, scenario, seed)
    runs[[length(runs) + 1]] <- replicate(replicates, {
      data <- draw_cohort(section, scenario, effect)
      found <- estimate_methods(methods, data, section, scenario)[1, ]
      if (section == 4 && effect == 0 && scenario != 2) {
        augmented <- with_residuals(data, c("W1", "Y0 * Z"))
        found[5] <- marginal_effect("Xhat", c("W1", "Z"), binomial, augmented)[1]
      }
      found
    })
  }
  spread <- apply(runs[[1]], 1, function(b) {
    sqrt(sum(((b - mean(b))^2 - mean((b - 0.1)^2))^2) / (replicates - 1))
  })
  list(estimate = unlist(runs), mse_spread = spread, first_cohort = {
    start_scenario(3, 2, seed)
    unname(colSums(cbind(rep(1:50, each = 100), draw_cohort(section, 2, 0.1))))
  })
}

# The first run of Table 3: Q for each pair of methods, then with each of four departures.
first_q <- function(scenario, resamples, departures) {
  start_scenario(3, scenario)
  data <- draw_cohort(3, scenario, 0.1)
  picks <- replicate(resamples, sample(nrow(data), replace = TRUE), simplify = FALSE)
  estimates <- function(rows, ...) estimate_methods(c("CaT", "CF", "DiD"), rows, 3, scenario, ...)[1, ]
  resampled <- function(...) t(sapply(picks, function(rows) estimates(data[rows, ], ...)))
  pairwise <- function(b, draws, by_variance = TRUE) {
    combn(3, 2, function(at) {
      covariance <- cov(draws[, at])
      weights <- if (by_variance) 1 / diag(covariance) else solve(covariance, c(1, 1))
      mahalanobis(b[at], rep(weighted.mean(b[at], weights), 2), covariance)
    })
  }
  b <- estimates(data)
  y0 <- if (scenario != 2) "Y0"
  draws <- resampled(z = data$Z, cf_y0 = y0)
  list(q = c(pairwise(b, draws), if (departures) c(
    pairwise(b, resampled(cf_y0 = y0)), pairwise(b, resampled(z = data$Z)),
    pairwise(b, draws, by_variance = FALSE), pairwise(colMeans(draws), draws)
  )))
}

# The first replicate of each rerun with one thing changed, in the order of their table.
first_departures <- function() {
  first <- function(section, scenario, effect = 0.1, stream = c(section, scenario), ...) {
    start_scenario(stream[1], stream[2])
    draw_cohort(section, scenario, effect, ...)
  }
  usual <- function(method, data, ...) estimate_methods(method, data, ...)[1]
  logistic <- function(target, others, data, ...) marginal_effect(target, others, binomial, data, ...)[1]
  controls <- c("W1", "delta", "deltaZ")
  data <- with_residuals(first(3, 1), c("W1", "Z"))
  periods <- stacked_periods(data)
  matched <- MatchIt::match.data(suppressWarnings(MatchIt::matchit(X ~ W1, data)))
  by_last <- transform(data, Z = rep(X[1:50 * 100], each = 100))[-(1:50 * 100), ]
  confounded <- first(4, 3)
  list(estimate = c(
    logistic("X", "W1", data, change = c(0, 1)), logistic("Xhat", "W1", data),
    logistic("X", controls, data, change = c(0, 1)), usual("CaT", data, 3, 1),
    logistic("PX", c("P", "X", "W", "PW"), periods, periods[periods$PX == 1, ], change = c(0, 1)),
    usual("IV", data, 3, 1), usual("DiD", transform(data, W1 = W0), 3, 1), usual("IV", by_last, 3, 1),
    logistic("X", "W1", as.data.frame(matched)), usual("DiD", first(3, 2), 3, 2),
    usual("IV", first(3, 1, as_printed = TRUE), 3, 1),
    usual("POA-IV", first(3, 8, stream = c(4, 3)), 4, 1), usual("CF", first(4, 2), 4, 1),
    usual("POA-CF", confounded, 4, 2),
    logistic("Xhat", c("W1", "Z", "Y0"), with_residuals(confounded, c("W1", "Z", "I(Y0 * Z)"))),
    usual("CaT", first(4, 1, stream = c(3, 1)), 4, 1), usual("POA-IV", first(4, 1, 0), 4, 1)
  ))
}
