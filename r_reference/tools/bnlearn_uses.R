# What is done with a network once it is known. Needs bnlearn.R.

edited <- function(model, added, dropped, ordering) {
  graph <- drop.arc(cpdag(model2network(model)), dropped[1], dropped[2])
  graph <- set.arc(graph, added[1], added[2])
  around <- function(f) lapply(setNames(nm = nodes(graph)), function(node) paste(sort(f(graph, node)), collapse = " "))
  dag <- pdag2dag(graph, ordering)
  list(
    arcs = arc_text(graph), directed = directed(graph), acyclic = acyclic(graph, directed = TRUE),
    parents = around(parents), children = around(children), nbr = around(nbr),
    dag = arc_text(dag), model = modelstring(model2network(model, ordering = ordering))
  )
}

# Node by node: one uniform for each draw of a factor, and one normal for each number.
draw_nodes <- function(data, model, n, seed, options = list()) {
  dag <- model2network(model)
  data <- as_variables(data[nodes(dag)])
  fit <- do.call(bn.fit, c(list(dag, data), with_r_names(options)))
  set.seed(seed)
  drawn <- tables <- list()
  for (name in node.ordering(dag)) {
    node <- fit[[name]]
    factors <- Filter(function(parent) is.factor(data[[parent]]), node$parents)
    cell <- if (length(factors)) as.integer(interaction(drawn[factors])) else rep(1, n)
    keys <- if (length(factors)) do.call(paste, expand.grid(lapply(data[factors], levels))) else ""
    if (is.factor(data[[name]])) {
      values <- matrix(node$prob, ncol = nlevels(data[[name]]), byrow = TRUE)
      if (anyNA(values[cell, ])) stop("no fitted row")
      code <- 1 + rowSums(t(apply(values, 1, cumsum))[cell, ] < runif(n))
      drawn[[name]] <- factor(levels(data[[name]])[code], levels(data[[name]]))
    } else {
      values <- cbind(t(as.matrix(node$coefficients)), node$sd)
      if (anyNA(values[cell, ncol(values)])) stop("no fitted row")
      x <- do.call(cbind, c(list(rep(1, n)), drawn[setdiff(node$parents, factors)]))
      mean <- rowSums(x * values[cell, -ncol(values)], na.rm = TRUE)
      drawn[[name]] <- rnorm(n, mean, values[cell, ncol(values)])
    }
    gaps <- sum(!complete.cases(data[c(name, node$parents)]))
    tables[[name]] <- list(keys = keys, values = unname(values), n_dropped = gaps)
  }
  list(drawn = drawn, tables = tables)
}

simulated <- function(...) {
  made <- draw_nodes(...)
  list(
    drawn = lapply(made$drawn, function(x) if (is.factor(x)) as.character(x) else x),
    coded = unname(sapply(made$drawn, function(x) as.numeric(x) - is.factor(x))),
    tables = made$tables
  )
}

time_simulation <- function(...) list(last = tail(draw_nodes(...)$drawn, 1)[[1]])

# p(x, y, g | z) p(g | z) against p(x, g | z) p(y, g | z), with bnlearn's own fits of the numbers g.
two_factors <- function(data) {
  is_factor <- vapply(data, is.factor, NA)
  factors <- names(data)[is_factor]
  numbers <- rev(names(data)[!is_factor])
  twice_loglik <- function(parents) {
    graph <- empty.graph(names(data))
    for (at in seq_along(numbers)) {
      for (parent in c(parents, numbers[seq_len(at - 1)])) graph <- set.arc(graph, parent, numbers[at])
    }
    2 * as.numeric(logLik(bn.fit(graph, data), data, nodes = numbers))
  }
  counted <- ci.test(data[factors], test = "mi")
  statistic <- unname(counted$statistic) + twice_loglik(factors) - twice_loglik(factors[-1]) -
    twice_loglik(factors[-2]) + twice_loglik(factors[-(1:2)])
  k <- length(numbers)
  list(statistic = statistic, df = counted$parameter[["df"]] * (1 + k + k * (k + 1) / 2))
}

strongest_first <- function(strength, direction, threshold) {
  graph <- empty.graph(LETTERS[seq_len(nrow(strength))])
  chosen <- which(strength > threshold & direction > 0.5, arr.ind = TRUE)
  for (at in order(-strength[chosen])) {
    ends <- LETTERS[chosen[at, ]]
    if (path.exists(graph, ends[2], ends[1])) warning("would close a cycle")
    else graph <- set.arc(graph, ends[1], ends[2])
  }
  list(arcs = arc_text(graph))
}
