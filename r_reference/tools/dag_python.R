# One DAG with every distribution, drawn by hand: on R's stream, or by inverting shared uniforms.

by_hand <- function(n, dose, seeds) {
  column <- 0
  drawn <- function(r, q, ...) {
    column <<- column + 1
    if (is.null(seeds)) return(r(n, ...))
    set.seed(seeds[column])
    q(runif(n), ...)
  }
  constant <- function(value) drawn(function(n) value, function(u) value) + numeric(n)
  bernoulli <- function(p) drawn(rbinom, qbinom, 1, p)
  category <- function(p1, p2) {
    at <- function(u) (u > p1) + (u > p1 + p2)
    drawn(function(n) at(runif(n)), at)
  }
  W <- drawn(rnorm, qnorm, 1, 2)
  U <- drawn(runif, qunif, -1, 1 + abs(W))
  K <- category(0.2, plogis(W) / 2) + 1
  J <- category(plogis(U) / 2, 0.25)
  A <- if (is.null(dose)) bernoulli(plogis(0.5 * W)) else constant(dose)
  B <- drawn(rbinom, qbinom, 3 * K, 0.3 + 0.4 * A)
  P <- drawn(rpois, qpois, 2 + (K %in% c(1, 3)) * pi)
  G <- drawn(rgamma, qgamma, 2 * J, rate = 1 + A)
  E <- drawn(rexp, qexp, 1 + G)
  S <- drawn(rnorm, qnorm) + drawn(runif, qunif) + drawn(rexp, qexp) + drawn(rgamma, qgamma, 2)
  L0 <- bernoulli(plogis(W - 2 * A))
  L1 <- bernoulli(plogis(W - 2 * A + L0 - 0.25))
  cbind(W, U, K, J, A, B, P, G, E, S, L0, L1, deparse.level = 0)
}

hand_drawn_dag <- function(n, rndseed, common_random_numbers) {
  set.seed(rndseed)
  seeds <- if (common_random_numbers) sample(2^31 - 1, 15)
  worlds <- lapply(list(observed = NULL, off = 0, on = 1), function(dose) {
    set.seed(rndseed)
    by_hand(n, dose, seeds)
  })
  odds <- sapply(worlds[-1], function(world) colMeans(world[, 11:12]) / colMeans(1 - world[, 11:12]))
  c(
    lapply(worlds, function(world) unname(rbind(tail(world, 8), colMeans(world)))),
    list(target = odds[, "on"] / odds[, "off"], from_data = odds[, "on"] / odds[, "off"])
  )
}
