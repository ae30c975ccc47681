# The port's BART sampler, written plainly and fed the same random numbers. dbarts can be compared
# only within Monte Carlo error; this pins every move. Nodes are numbered as in a heap, a tree lists
# them as they were added, and column 0 marks a leaf.

tree_moves <- function(p, base, power) {
  leaves <- function(t) t$nodes[t$column[t$nodes] == 0]
  branches <- function(t) t$nodes[t$column[t$nodes] > 0]
  twigs <- function(t) Filter(function(k) all(t$column[2 * k + 0:1] == 0), branches(t))
  depth <- function(k) floor(log2(k))
  under <- function(nodes, top) nodes[nodes >= top & nodes %/% 2^(depth(nodes) - depth(top)) == top]
  pick <- function(choices, u) choices[1 + floor(u * length(choices))]
  between <- function(low, high, cuts = 0:99) cuts[cuts > max(-1, low) & cuts < min(100, high)]
  cuts <- function(t, k, j) {
    path <- k %/% 2^(seq_len(depth(k)) - 1)
    path <- path[t$column[path %/% 2] == j]
    above <- t$cut[path %/% 2]
    between(above[path %% 2 == 1], above[path %% 2 == 0])
  }
  columns <- function(t, k) Filter(function(j) length(cuts(t, k, j)) > 0, seq_len(p))
  splittable <- function(t) Filter(function(k) k < 128 && length(columns(t, k)) > 0, leaves(t))
  growth <- function(k) (k < 128) * base / (1 + depth(k))^power
  rule_chance <- function(t, k) {
    open <- cuts(t, k, t$column[k])
    if (t$cut[k] %in% open) 1 / length(columns(t, k)) / length(open) else 0
  }
  prior <- function(t) {
    splits <- vapply(branches(t), function(k) growth(k) * rule_chance(t, k), 0)
    prod(1 - growth(splittable(t)), splits)
  }
  birth_chance <- function(t) if (!length(splittable(t))) 0 else if (length(t$nodes) == 1) 1 else 0.5
  birth_odds <- function(small, large, k) {
    back <- (1 - birth_chance(large)) / length(twigs(large))
    back / (birth_chance(small) / length(splittable(small)) * rule_chance(large, k))
  }
  redrawn <- function(t, k, u) {
    j <- pick(columns(t, k), u[3])
    same <- function(child) t$cut[Filter(function(o) t$column[o] == j, under(t$nodes, child))]
    open <- between(same(2 * k), same(2 * k + 1), cuts(t, k, j))
    t$column[k] <- j
    t$cut[k] <- pick(open, u[4])
    if (length(open)) t
  }
  swapped <- function(t, k, u) {
    children <- Filter(function(child) t$column[child] > 0, 2 * k + 0:1)
    alike <- length(children) == 2 && all(c(diff(t$column[children]), diff(t$cut[children])) == 0)
    if (!alike) children <- pick(children, u[3])
    for (part in c("column", "cut")) {
      t[[part]][c(k, children)] <- t[[part]][c(children[1], rep(k, length(children)))]
    }
    t
  }
  # A changed tree, with the ratio of the priors times that of the proposals; NULL for none.
  propose <- function(t, u) {
    odds <- 1
    if (u[1] >= 0.5) {
      choices <- if (u[1] < 0.6) setdiff(branches(t), twigs(t)) else branches(t)
      if (!length(choices)) return(NULL)
      new <- (if (u[1] < 0.6) swapped else redrawn)(t, pick(choices, u[2]), u)
      if (is.null(new)) return(NULL)
    } else if (u[1] < 0.5 * birth_chance(t)) {
      k <- pick(splittable(t), u[2])
      new <- redrawn(t, k, u)
      new$nodes <- c(t$nodes, 2 * k + 0:1)
      new$column[2 * k + 0:1] <- 0
      odds <- birth_odds(t, new, k)
    } else {
      k <- pick(twigs(t), u[2])
      new <- t
      new$nodes <- setdiff(t$nodes, 2 * k + 0:1)
      new$column[k] <- 0
      odds <- 1 / birth_odds(new, t, k)
    }
    list(tree = new, odds = odds * prior(new) / prior(t))
  }
  list(leaves = leaves, propose = propose)
}

leaf_of <- function(t, bins) {
  at <- rep(1, nrow(bins))
  for (k in t$nodes[t$column[t$nodes] > 0]) {
    at[at == k] <- 2 * k + (bins[at == k, t$column[k]] > t$cut[k])
  }
  at
}

run_plain_chain <- function(name, y, x, newx, family, weights, seed, options) {
  k <- c(tmle.SL.dbarts2 = 2, tmle.SL.dbarts.k.5 = 0.5)[[name]]
  o <- modifyList(list(k = k, power = 2, base = 0.95, sigdf = 3, sigquant = 0.9), options)
  spread <- sd(y)
  x <- as.matrix(x)[weights > 0, , drop = FALSE]
  y <- y[weights > 0]
  w <- weights[weights > 0]
  binned <- function(rows) {
    sapply(seq_len(ncol(x)), function(j) {
      rowSums(outer(rows[, j], min(x[, j]) + diff(range(x[, j])) / 101 * 1:100, ">"))
    })
  }
  bins <- binned(x)
  new_bins <- binned(as.matrix(newx))
  probit <- family == "binomial"
  width <- diff(range(y))
  target <- if (probit) 2 * y - 1 else (y - min(y)) / width - 0.5
  if (is.null(o$sigest)) o$sigest <- sigma(lm(y ~ x, weights = w))
  variance <- if (probit) 1 else (o$sigest / width)^2
  prior_squares <- variance * qchisq(1 - o$sigquant, o$sigdf)
  precision <- o$ntree * (o$k / if (probit) 3 else 0.5)^2

  moves <- tree_moves(ncol(x), o$base, o$power)
  trees <- rep(list(list(nodes = 1, column = numeric(255), cut = numeric(255), value = 0)), o$ntree)
  fitted <- function(trees, bins) Reduce(`+`, lapply(trees, function(t) t$value[leaf_of(t, bins)]), 0)
  leaf_posteriors <- function(t, residuals) {
    inside <- outer(leaf_of(t, bins), moves$leaves(t), "==") * w
    total <- precision + colSums(inside) / variance
    mean <- colSums(inside * residuals) / variance / total
    evidence <- sum(log(precision / total) + total * mean^2) / 2
    if (any(colSums(inside) == 0)) evidence <- -Inf
    list(mean = mean, sd = 1 / sqrt(total), evidence = evidence)
  }
  set.seed(seed)
  predictions <- 0
  for (iteration in seq_len(o$nskip + o$ndpost)) {
    u <- matrix(runif(5 * o$ntree), 5)
    normals <- rnorm(length(unlist(lapply(trees, moves$leaves))) + o$ntree)
    for (i in seq_along(trees)) {
      t <- trees[[i]]
      residuals <- target - fitted(trees[-i], bins)
      new <- moves$propose(t, u[, i])
      if (!is.null(new) && new$odds > 0) {
        gain <- leaf_posteriors(new$tree, residuals)$evidence - leaf_posteriors(t, residuals)$evidence
        if (u[5, i] < new$odds * exp(gain)) t <- new$tree
      }
      posterior <- leaf_posteriors(t, residuals)
      t$value[moves$leaves(t)] <- posterior$mean + posterior$sd * normals[seq_along(posterior$sd)]
      normals <- normals[-seq_along(posterior$sd)]
      trees[[i]] <- t
    }
    sums <- fitted(trees, new_bins)
    draw <- if (probit) pnorm(sums) else min(y) + width * (sums + 0.5)
    predictions <- predictions + (iteration > o$nskip) * draw / o$ndpost
    fit <- fitted(trees, bins)
    if (probit) {
      root <- (2 * y - 1) * sqrt(w)
      target <- fit - qnorm(runif(length(y)) * pnorm(fit * root)) / root
    } else {
      variance <- (prior_squares + sum(w * (target - fit)^2)) / rchisq(1, o$sigdf + length(y))
    }
  }
  list(predictions = predictions, next_uniform = runif(1), spread = spread)
}
