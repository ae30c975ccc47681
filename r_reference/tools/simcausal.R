# simcausal, given a DAG as lists: each node has name, distr, parameters, and perhaps t and efu.

rshifted <- function(n, shift) shift + rexp(n) - runif(n)

as_node <- function(spec) {
  parameters <- lapply(spec$parameters, as.character)
  arguments <- list(name = spec$name, distr = spec$distr, params = parameters)
  if (!is.null(spec$t)) arguments$t <- as.integer(spec$t)
  if (!is.null(spec$efu)) arguments$EFU <- str2lang(as.character(spec$efu))
  do.call(simcausal::node, arguments)
}

as_dag <- function(nodes, actions, latent) {
  options(simcausal.verbose = FALSE)
  dag <- Reduce(function(dag, spec) dag + as_node(spec), nodes, simcausal::DAG.empty())
  dag <- simcausal::set.DAG(dag, latent.v = as.character(latent), n.test = 0)
  for (name in names(actions)) {
    replaced <- do.call(c, unname(lapply(actions[[name]]$nodes, as_node)))
    dag <- simcausal::add.action(dag, name, replaced, attr = as.list(actions[[name]]$attributes))
  }
  dag
}

as_numbers <- function(frame) {
  c(list(columns = paste(names(frame), collapse = " ")), lapply(frame, as.numeric))
}

simulate_dag <- function(nodes, n, rndseed, actions = NULL, latent = NULL, wide = TRUE,
                         ltcf = NULL, like_r = FALSE) {
  dag <- suppressMessages(as_dag(nodes, actions, latent))
  draw <- function(...) {
    suppressMessages(simcausal::sim(dag, n = n, wide = wide, LTCF = ltcf, rndseed = rndseed, ...))
  }
  worlds <- list(observed = draw())
  if (length(actions)) worlds <- c(worlds, draw(actions = names(actions)))
  lapply(worlds, as_numbers)
}

evaluate_target <- function(nodes, actions, n, rndseed, target, latent = NULL) {
  dag <- suppressMessages(as_dag(nodes, actions, latent))
  set_target <- if (is.null(target$formula)) simcausal::set.targetE else simcausal::set.targetMSM
  dag <- do.call(set_target, c(list(dag), target))
  result <- suppressMessages(simcausal::eval.target(dag, n = n, rndseed = rndseed))
  if (is.null(target$formula)) list(means = result$res) else list(coefficients = result$coef)
}
