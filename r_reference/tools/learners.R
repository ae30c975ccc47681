# One Super Learner wrapper, called as SuperLearner calls it. Option names arrive as Python's.
call_wrapper <- function(name, y, x, newx, family, weights, options) {
  r_names <- c(deg_gam = "deg.gam", cts_num = "cts.num", usemin = "useMin")
  renamed <- names(options) %in% names(r_names)
  if (any(renamed)) names(options)[renamed] <- r_names[names(options)[renamed]]
  wrapper <- function(...) {
    get(name)(
      Y = y, X = x, newX = newx, family = get(family)(), obsWeights = weights,
      id = seq_along(y), ...
    )
  }
  do.call(wrapper, as.list(options))
}

# The uniforms drawn afterwards show that the stream stands where it should.
run_learner <- function(name, y, x, newx, family, weights, seed, options) {
  set.seed(seed)
  result <- call_wrapper(name, y, x, newx, family, weights, options)
  list(predictions = as.numeric(result$pred), next_uniform = runif(1), spread = sd(y))
}

# Adds how far R's own predictions move when the weights change in their last bits.
run_nudged <- function(name, y, x, newx, family, weights, seed, options) {
  result <- run_learner(name, y, x, newx, family, weights, seed, options)
  nudged <- function(bits) {
    call_wrapper(name, y, x, newx, family, weights * (1 + bits * 2^-52), options)$pred
  }
  result$wobble <- max(abs(sapply(c(1, 3, 5, 7, 11), nudged) - result$predictions))
  result
}

run_forest <- function(name, y, x, newx, family, weights, seed, options) {
  set.seed(seed)
  result <- call_wrapper(name, y, x, newx, family, weights, options)
  list(
    predictions = as.numeric(result$pred), next_uniform = runif(1), spread = sd(y),
    later = as.numeric(predict(result$fit, newdata = head(x, 10), family = get(family)()))
  )
}

run_lasso <- function(name, y, x, newx, family, weights, seed, options) {
  set.seed(seed)
  result <- call_wrapper(name, y, x, newx, family, weights, options)
  fit <- result$fit$object
  penalty <- if (result$fit$useMin) fit$lambda.min else fit$lambda.1se
  list(
    predictions = as.numeric(result$pred), next_uniform = runif(1), spread = sd(y),
    penalty = penalty, least_risk = min(fit$cvm),
    effects = as.numeric(coef(fit, s = penalty))[-1] * unname(apply(model.matrix(~ . - 1, x), 2, sd))
  )
}

# The mean over independent chains, and each prediction's standard deviation between them.
run_chains <- function(name, y, x, newx, family, weights, seed, options, chains) {
  set.seed(seed)
  each <- replicate(chains, call_wrapper(name, y, x, newx, family, weights, options)$pred)
  list(predictions = unname(rowMeans(each)), between = unname(apply(each, 1, sd)), chains = chains)
}
