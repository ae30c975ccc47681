# The simulations of the triangulation paper, from its equations and its authors' conventions.

draw_cohort <- function(section, scenario, effect) {
  n <- 5000
  event <- function(p) rbinom(n, 1, pmin(pmax(p, 0), 1))
  Z <- rep(rbinom(50, 1, 0.5), each = 100)
  U <- rnorm(n)
  W0 <- rnorm(n)
  W1 <- 1.3 * W0 + rnorm(n)
  noise <- matrix(rnorm(3 * n, 4), n)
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
  X <- event(plogis(1 + 2.5 * Z + 1.5 * (U + W1 + W0) + further))
  data.frame(Z, W0, W1, Y0, X, Y1 = event(0.3 + 0.04 * U + effect * X + 0.01 * W1 + direct))
}

marginal_effect <- function(target, others, family, data) {
  fit <- glm(reformulate(c(target, others), "Y1"), family, data)
  found <- summary(margins::margins(fit, data = data, variables = target))
  unname(c(found$AME, found$SE))
}

with_residuals <- function(data, terms, z = data$Z) {
  data$Xhat <- fitted(glm(reformulate(terms, "X"), binomial, data))
  data$delta <- data$X - data$Xhat
  data$deltaZ <- data$delta * z
  data
}

estimate_methods <- function(methods, data, section, scenario, z = data$Z, cf_y0 = NULL) {
  invalid <- section == 4 || scenario %in% c(3, 4, 7, 8)
  y0 <- if (section == 4 && scenario == 2) "Y0"
  if (section == 4 && scenario != 2) cf_y0 <- "Y0"
  standard <- with_residuals(data, c("W1", "Z"), z)
  augmented <- if (section == 4) with_residuals(data, c("W1", "Y0 * Z"))
  periods <- with(data, data.frame(
    Y1 = c(Y0, Y1), W = c(W0, W1), X, Z, P = rep(0:1, each = nrow(data))
  ))
  periods[c("PX", "PW", "PZ")] <- periods$P * periods[c("X", "W", "Z")]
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
