# Structure learning, bootstrap strengths and parameters, by bnlearn.

# Arcs as "from>to", in the order of the nodes, joined into one string.
arc_text <- function(network) {
  adjacent <- t(amat(network))
  at <- which(adjacent == 1, arr.ind = TRUE)
  paste(colnames(adjacent)[at[, 2]], rownames(adjacent)[at[, 1]], sep = ">", collapse = " ")
}

# bnlearn takes only doubles and factors.
as_variables <- function(data) {
  data[] <- lapply(data, function(x) if (is.numeric(x)) as.double(x) else as.factor(x))
  data
}

with_r_names <- function(options) {
  options <- Filter(Negate(is.null), options)
  names(options) <- chartr("_", ".", names(options))
  options
}

one_test <- function(data, columns, test = NULL, like_r = NULL, copies = 1) {
  if (copies > 1) data <- data[rep(seq_len(nrow(data)), copies), ]
  data <- as_variables(data[columns])
  result <- ci.test(data, test = test)
  df <- if (is.null(result$parameter)) NA_real_ else result$parameter[["df"]]
  list(statistic = unname(result$statistic), df = df, p_value = unname(result$p.value),
       n_dropped = sum(!complete.cases(data)))
}

learned <- function(data, options = list(), like_r = FALSE) {
  network <- do.call(pc.stable, c(list(as_variables(data)), with_r_names(options)))
  # bnlearn counts each marginal test twice, which the port does only on request.
  c(list(arcs = arc_text(network), n_incomplete = sum(!complete.cases(data))),
    if (like_r) list(ntests = ntests(network)))
}

reoriented <- function(model, edges = NULL) {
  dag <- model2network(model)
  graph <- cpdag(dag)
  for (i in seq_len(NROW(edges))) graph <- set.edge(graph, edges[i, 1], edges[i, 2])
  list(
    modelstring = modelstring(dag),
    cpdag = arc_text(cpdag(graph)),
    constrained = arc_text(cpdag(dag, wlbl = TRUE)),
    cextend = arc_text(cextend(graph, strict = FALSE)),
    blankets = sapply(nodes(graph), function(node) paste(mb(graph, node), collapse = " "), simplify = FALSE)
  )
}

bootstrapped <- function(data, seed, r = 200, options = list(), m = nrow(data), cpdag = TRUE,
                         shuffle = TRUE, threshold = NULL, like_r = NULL) {
  set.seed(seed)
  # Each sample may warn of unused levels or contradictory v-structures.
  strength <- suppressWarnings(boot.strength(as_variables(data), R = r, m = m,
    algorithm = "pc.stable", algorithm.args = with_r_names(options), cpdag = cpdag,
    shuffle = shuffle))
  if (is.null(threshold)) threshold <- attr(strength, "threshold")
  list(
    strength = strength$strength, direction = strength$direction,
    threshold = attr(strength, "threshold"),
    averaged = arc_text(averaged.network(strength, threshold)), next_uniform = runif(1)
  )
}

fitted_parameters <- function(data, model, options = list()) {
  dag <- model2network(model)
  data <- as_variables(data[nodes(dag)])
  fit <- do.call(bn.fit, c(list(dag, data), with_r_names(options)))
  parameters <- lapply(fit, function(node) {
    if (!is.null(node$prob)) return(list(prob = as.vector(node$prob)))
    list(coefficients = as.vector(node$coefficients), sd = unname(node$sd))
  })
  c(parameters, list(nparams = nparams(dag, data)))
}
