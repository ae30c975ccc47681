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

weighted_odds_ratios <- function(formula, data, outcome) {
  propensity <- glm(as.formula(formula), binomial, data)
  e <- fitted(propensity)
  rows <- data.frame(y = data[[outcome]], t = propensity$y)
  rows$w <- pmin(e, 1 - e) / ifelse(rows$t == 1, e, 1 - e)
  crude <- glm(y ~ t, binomial, rows)
  design <- survey::svydesign(~1, weights = ~w, data = rows)
  weighted <- survey::svyglm(y ~ t, design, family = quasibinomial())
  list(
    crude = unname(exp(c(coef(crude)[2], confint.default(crude)[2, ]))),
    weighted = unname(exp(c(coef(weighted)[2], confint(weighted)[2, ])))
  )
}
