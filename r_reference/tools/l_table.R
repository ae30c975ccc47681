# The L-table paper's steps, composed from MASS, glm, polycor, akima and survey.

sample_means <- function(sigma, p_treatment, p_outcome, replicates, n) {
  # mvrnorm's draws follow its eigenvectors' signs, which vary with the processor. This reflection
  # keeps their distribution, and gives the draws of one fixed choice of signs.
  vectors <- eigen(sigma, symmetric = TRUE)$vectors
  reflection <- vectors %*% diag(sign(drop(sqrt(c(1, 2, 5)) %*% vectors))) %*% t(vectors)
  rowMeans(replicate(replicates, {
    latent <- MASS::mvrnorm(n, c(0, 0, 0), sigma) %*% reflection
    y <- as.numeric(latent[, 1] > qnorm(1 - p_outcome))
    t <- as.numeric(latent[, 2] > qnorm(1 - p_treatment))
    u <- latent[, 3]
    c(
      crude = exp(coef(glm(y ~ t, binomial))[["t"]]),
      adjusted = exp(coef(glm(y ~ t + u, binomial))[["t"]]),
      `point-biserial tu` = cor(u, t), `point-biserial yu` = cor(u, y),
      `biserial tu` = polycor::polyserial(u, t), `biserial yu` = polycor::polyserial(u, y)
    )
  }))
}

published_l_table <- function(estimate, p_treatment, p_outcome, labels, grid, seed) {
  set.seed(seed)
  if (is.null(grid$rho_yt)) {
    grid$rho_yt <- exact_l_table(estimate, p_treatment, p_outcome, "logistic", 0, 0)$rho_yt
  }
  steps <- round(grid$span / grid$step)
  offsets <- grid$step * (-steps:steps)
  points <- expand.grid(
    rho_yt = grid$rho_yt + offsets, rho_yu = grid$rho_yu + offsets, rho_tu = grid$rho_tu + offsets
  )
  rows <- lapply(seq_len(nrow(points)), function(i) {
    rho <- unlist(points[i, ])
    sigma <- matrix(c(1, rho[1], rho[2], rho[1], 1, rho[3], rho[2], rho[3], 1), 3)
    if (min(eigen(sigma, only.values = TRUE)$values) > 1e-8) {
      c(rho, sample_means(sigma, p_treatment, p_outcome, grid$replicates, grid$n))
    }
  })
  simulated <- as.data.frame(do.call(rbind, rows))
  kept <- simulated[abs(simulated$crude - estimate) <= grid$window, ]
  surface <- akima::interp(
    kept[[paste(labels, "tu")]], kept[[paste(labels, "yu")]], kept$adjusted,
    nx = grid$nodes, ny = grid$nodes
  )
  middle <- grid$nodes / 2 + 0:1
  list(
    simulated = simulated, rho_tu = surface$x, rho_yu = surface$y, table = t(surface$z),
    framed = mean(surface$z[middle, middle])
  )
}

# The exact form by another road: mvtnorm's probabilities on a fine grid of U, fitted by glm.
exact_l_table <- function(estimate, p_treatment, p_outcome, model, rho_tu, rho_yu) {
  family <- quasibinomial(if (model == "probit") "probit" else "logit")
  both <- function(a, b, rho) mvtnorm::pmvnorm(upper = c(a, b), corr = matrix(c(1, rho, rho, 1), 2))[1]
  scale <- if (model == "linear") identity else family$linkfun
  target <- if (model == "logistic") log(estimate) else estimate
  rho_yt <- uniroot(function(rho) {
    shared <- both(qnorm(p_treatment), qnorm(p_outcome), rho)
    scale(shared / p_treatment) - scale((p_outcome - shared) / (1 - p_treatment)) - target
  }, c(-0.7, 0.7), tol = 1e-15)$root
  partial <- (rho_yt - rho_tu * rho_yu) / sqrt((1 - rho_tu^2) * (1 - rho_yu^2))
  if (abs(partial) >= 1) stop("not a correlation matrix")
  u <- sinh(seq(-2.8, 2.8, length.out = 401))
  a <- (qnorm(p_treatment) + rho_tu * u) / sqrt(1 - rho_tu^2)
  b <- (qnorm(p_outcome) + rho_yu * u) / sqrt(1 - rho_yu^2)
  shared <- mapply(both, a, b, partial)
  cells <- data.frame(
    y = rep(c(1, 1, 0, 0), each = length(u)), t = rep(c(1, 0, 1, 0), each = length(u)), u = u,
    w = pmax(c(shared, pnorm(b) - shared, pnorm(a) - shared, pnorm(-a) - pnorm(b) + shared), 0) *
      dnorm(u) * sqrt(1 + u^2)
  )
  fit <- glm(
    y ~ t + u, if (model == "linear") gaussian else family, cells, weights = 1e3 * w,
    start = c(0, 0, 0), control = list(epsilon = 1e-13, maxit = 200)
  )
  list(rho_yt = rho_yt, adjusted = (if (model == "logistic") exp else identity)(coef(fit)[["t"]]))
}

# Least squares on T and U, from the covariances that the latent model implies.
linear_effect <- function(estimate, p_treatment, per_rho, rho_tu, rho_yu, rho_yt) {
  if (det(matrix(c(1, rho_yt, rho_yu, rho_yt, 1, rho_tu, rho_yu, rho_tu, 1), 3)) <= 0) return(NaN)
  variance <- p_treatment * (1 - p_treatment)
  shared <- rho_tu * dnorm(qnorm(p_treatment))
  solve(matrix(c(variance, shared, shared, 1), 2), c(estimate * variance, rho_yu * per_rho))[1]
}

# A function of the two labelled correlations.
surface_of <- function(estimate, model, p_treatment, p_outcome = NULL, sd_outcome = NULL,
                       labels = "biserial") {
  latent <- function(p) {
    if (labels == "biserial" || is.null(p)) 1 else sqrt(p * (1 - p)) / dnorm(qnorm(p))
  }
  exact <- function(tu, yu) exact_l_table(estimate, p_treatment, p_outcome, model, tu, yu)
  at_latent <- function(tu, yu) exact(tu, yu)$adjusted
  if (model == "linear") {
    per_rho <- if (is.null(p_outcome)) sd_outcome else dnorm(qnorm(p_outcome))
    rho_yt <- if (!is.null(p_outcome)) exact(0, 0)$rho_yt else
      estimate * p_treatment * (1 - p_treatment) / (sd_outcome * dnorm(qnorm(p_treatment)))
    at_latent <- function(tu, yu) {
      if (max(abs(c(tu, yu))) < 1) linear_effect(estimate, p_treatment, per_rho, tu, yu, rho_yt) else NaN
    }
  }
  function(tu, yu) at_latent(tu * latent(p_treatment), yu * latent(p_outcome))
}

# The estimate, its SE, its limits, and Wald's limits at 80%.
look_up <- function(estimate, conf_int, model, rho_tu, rho_yu, level = 0.95, ...) {
  found <- sapply(c(estimate, unlist(conf_int)), function(b) surface_of(b, model, ...)(rho_tu, rho_yu))
  scale <- if (model == "logistic") list(log, exp) else list(identity, identity)
  se <- diff(scale[[1]](found[2:3])) / (2 * qnorm((1 + level) / 2))
  unname(c(found[1], se, found[2:3], scale[[2]](scale[[1]](found[1]) + qnorm(c(0.1, 0.9)) * se)))
}

# A linear table is linear in rho_yu, so its roots are exact and its extremes lie on two edges.
linear_l_table <- function(estimate, conf_int, rho_tu, rho_yu, level = 0.95, ...) {
  surface <- surface_of(estimate, "linear", ...)
  axis <- -9:9 / 10
  boundary <- function(f) sapply(axis, function(tu) {
    near <- c(f(tu, 0), f(tu, 1e-3))
    root <- 1e-3 * near[1] / -diff(near)
    if (is.finite(root) && abs(root) < 1 && !is.nan(f(tu, root))) root else NaN
  })
  extreme <- function(sign) {
    tried <- do.call(rbind, lapply(rho_yu, function(yu) {
      inner <- optimize(function(tu) sign * surface(tu, yu), rho_tu, tol = 1e-10)$minimum
      cbind(c(rho_tu, inner), yu)
    }))
    unname(tried[which.min(sign * mapply(surface, tried[, 1], tried[, 2])), ])
  }
  at <- function(rho) look_up(estimate, conf_int, "linear", rho[1], rho[2], level, ...)
  list(
    table = sapply(axis, function(tu) sapply(axis, surface, tu = tu)),
    located = at(c(rho_tu[1], rho_yu[2])),
    range = rbind(c(extreme(1), at(extreme(1))[c(1, 3, 4)]), c(extreme(-1), at(extreme(-1))[c(1, 3, 4)])),
    boundary = cbind(boundary(surface), boundary(surface_of(conf_int[[1 + (estimate < 0)]], "linear", ...)))
  )
}

e_of <- function(ratio) {
  ratio <- pmax(ratio, 1 / ratio)
  ratio + sqrt(ratio * (ratio - 1))
}

e_values <- function(estimate, conf_int = NULL, measure = "RR", rare = TRUE, true = 1) {
  as_risk <- switch(if (rare) "RR" else measure,
    RR = identity, OR = sqrt, HR = function(hr) (1 - 0.5^sqrt(hr)) / (1 - 0.5^sqrt(1 / hr))
  )
  limits <- as_risk(as.numeric(conf_int)) / as_risk(true)
  limit <- if (!length(limits)) NaN else if (prod(log(limits)) <= 0) 1 else min(e_of(limits))
  list(e_value = c(e_of(as_risk(estimate) / as_risk(true)), limit), risk_ratio = as_risk(estimate))
}

# The L-table of a fitted regression's first slope, and for an odds ratio its E-values and null.
from_regression <- function(formula, data, model, weights, level = 0.95) {
  data$w <- data[[weights]]
  family <- switch(model, logistic = binomial(), probit = binomial("probit"), linear = gaussian())
  fit <- glm(as.formula(formula), family, data, weights = w)
  critical <- qt((1 + level) / 2, if (model == "linear") fit$df.residual else Inf)
  b <- unname(coef(fit)[2] + c(0, -1, 1) * critical * sqrt(vcov(fit)[2, 2]))
  if (model == "logistic") b <- exp(b)
  mean_y <- weighted.mean(fit$y, data$w)
  known <- c(
    list(model = model, p_treatment = weighted.mean(model.matrix(fit)[, 2], data$w)),
    if (all(fit$y %in% 0:1)) list(p_outcome = mean_y) else
      list(sd_outcome = sqrt(weighted.mean((fit$y - mean_y)^2, data$w)))
  )
  result <- list(located = do.call(look_up, c(list(b[1], b[-1], rho_tu = 0.4, rho_yu = 0.2, level = level), known)))
  if (model != "logistic") return(result)
  null <- function(ratio) {
    surface <- do.call(surface_of, c(list(ratio), known))
    uniroot(function(yu) surface(0.6, yu) - 1, c(-0.3, 0.7), tol = 1e-10)$root
  }
  c(result, e_values(b[1], b[-1], "OR", FALSE)["e_value"], list(boundary = sapply(b[1:2], null)))
}

odds_ratio_fits <- function(formula, data, outcome) {
  propensity <- glm(as.formula(formula), binomial, data)
  e <- fitted(propensity)
  rows <- data.frame(y = data[[outcome]], t = propensity$y)
  rows$w <- pmin(e, 1 - e) / ifelse(rows$t == 1, e, 1 - e)
  design <- survey::svydesign(~1, weights = ~w, data = rows)
  list(
    crude = glm(y ~ t, binomial, rows),
    weighted = survey::svyglm(y ~ t, design, family = quasibinomial()), rows = rows
  )
}

weighted_odds_ratios <- function(..., fits = odds_ratio_fits(...)) {
  list(
    crude = unname(exp(c(coef(fits$crude)[2], confint.default(fits$crude)[2, ]))),
    weighted = unname(exp(c(coef(fits$weighted)[2], confint(fits$weighted)[2, ])))
  )
}

# A row for each outcome, in the shape of the paper's Table 2.
whole_analysis <- function(formula, data, outcomes, rho_tu, rho_yu, rare = FALSE, ...) {
  list(table = unname(t(sapply(unlist(outcomes), function(outcome) {
    fits <- odds_ratio_fits(formula, data, outcome)
    ratios <- weighted_odds_ratios(fits = fits)
    columns <- lapply(names(ratios), function(kind) {
      e_value <- e_values(ratios[[kind]][1], measure = "OR", rare = rare)$e_value[1]
      c(ratios[[kind]], coef(summary(fits[[kind]]))[2, 4], e_value)
    })
    located <- with(na.omit(fits$rows), look_up(
      ratios$weighted[1], ratios$weighted[-1], "logistic", rho_tu, rho_yu[[outcome]],
      p_treatment = weighted.mean(t, w), p_outcome = weighted.mean(y, w), ...
    ))
    c(unlist(columns), located[c(1, 3, 4)])
  }))))
}

# From an odds ratio under weights, and from a hazard ratio.
from_effects <- function(data) {
  fits <- odds_ratio_fits("smoke ~ age", data, "low")
  ratio <- weighted_odds_ratios(fits = fits)$weighted[1]
  shares <- with(fits$rows, list(p_treatment = weighted.mean(t, w), p_outcome = weighted.mean(y, w)))
  adjusted <- do.call(surface_of, c(list(ratio, "logistic"), shares))(0.4, 0.2)
  cox <- survival::coxph(survival::Surv(bwt, low) ~ smoke, data)
  list(
    adjusted = c(adjusted, surface_of(ratio, "logistic", 0.3, 0.2)(0.4, 0.2)),
    of_odds = e_values(ratio, measure = "OR", rare = FALSE)$e_value[1],
    of_hazards = e_values(unname(exp(coef(cox))), exp(confint(cox)), "HR", FALSE)$e_value
  )
}
