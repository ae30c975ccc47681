# Optimal probability weights, by CVXR's general solvers.

solve_for_weights <- function(weights, xi, solver, method = "projection") {
  targets <- if (method == "deciles") quantile(weights, 0:10 / 10, names = FALSE) else weights
  u <- Variable(length(targets))
  constraints <- list(sum_squares(u - mean(targets)) <= xi, u >= 0)
  result <- solve(Problem(Minimize(p_norm(targets - u, 2)), constraints), solver = solver)
  solved <- as.vector(result$getValue(u))
  list(
    weights = if (method == "deciles") pmin(weights, max(solved)) else solved,
    distance = result$value,
    status = result$status,
    spread = sum((solved - mean(targets))^2)
  )
}
