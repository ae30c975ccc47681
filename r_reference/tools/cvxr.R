# Optimal probability weights, by CVXR's general solvers.

solve_for_weights <- function(weights, xi, solver, method = "projection", squared = TRUE, ...) {
  targets <- if (method == "deciles") quantile(weights, 0:10 / 10, names = FALSE) else weights
  u <- Variable(length(targets))
  apart <- u - mean(targets)
  constraints <- list(if (squared) sum_squares(apart) <= xi else p_norm(apart, 2) <= sqrt(xi), u >= 0)
  result <- solve(Problem(Minimize(p_norm(targets - u, 2)), constraints), solver = solver, ...)
  solved <- as.vector(result$getValue(u))
  list(
    weights = if (method == "deciles") pmin(weights, max(solved)) else solved,
    status = result$status,
    spread = sum((solved - mean(targets))^2)
  )
}
