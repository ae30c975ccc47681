# simcausal's DAGs and bnlearn's networks as plain lists, and what to compare of their calls.

# simcausal takes {a; b} for c(a, b), and eval(x) for .(x).
parameter_text <- function(text) {
  restated <- do.call(substitute, list(str2lang(paste(text, collapse = "\n")), list(eval = quote(.))))
  if (is.call(restated) && identical(restated[[1]], quote(`{`))) restated[[1]] <- quote(c)
  lines <- deparse(restated, 500L)
  if (!identical(str2lang(paste(lines, collapse = "\n")), restated)) lines <- deparse(restated, 500L, control = "digits17")
  paste(trimws(lines), collapse = "\n")
}

# A list of nodes, since constants that are defined together can stand apart.
node_inputs <- function(node) {
  names <- if (is.null(node$t)) node$mv.names else sub("_[0-9]+$", "", node$mv.names)
  texts <- lapply(Filter(length, node$dist_params), parameter_text)
  described <- function(name, parameters) {
    list(name = name, distr = node$distr, t = node$t, efu = node$EFU, parameters = parameters)
  }
  if (length(names) == 1) return(list(described(names, texts)))
  parsed <- lapply(texts, str2lang)
  if (node$distr == "mvtnorm::rmvnorm") {
    return(list(described(names, lapply(parsed, eval, list(t = node$t), node$node.env))))
  }
  parts <- as.list(parsed$const)
  if (length(parts) != length(names) + 1 || !identical(parts[[1]], quote(c))) {
    stop("a multivariate node of ", node$distr, "(", paste(texts, collapse = ", "), ")")
  }
  unname(Map(function(name, part) described(name, list(const = deparse1(part))), names, parts[-1]))
}

nodes_inputs <- function(nodes) do.call(c, unname(lapply(nodes, node_inputs)))

# The numbers that the equations read from the workspace.
constants_of <- function(nodes, defined) {
  found <- lapply(unname(nodes), function(node) {
    read <- all.vars(parse(text = c(unlist(node$dist_params), node$EFU, "NULL")))
    mget(setdiff(read, c(defined, "t")), node$node.env, inherits = TRUE, ifnotfound = list(NULL))
  })
  found <- Filter(is.numeric, do.call(c, found))
  lapply(found[!duplicated(names(found))], as.vector)
}

dag_inputs <- function(dag, actions) {
  nodes <- nodes_inputs(dag)
  replaced <- lapply(actions, function(action) unclass(action)[unique(attr(action, "actnodes"))])
  defined <- c(unlist(lapply(nodes, `[[`, "name")), unlist(lapply(actions, attr, "attnames")))
  list(
    nodes = nodes,
    latent = attr(dag, "latent.v"),
    constants = constants_of(c(unclass(dag), do.call(c, unname(replaced))), defined),
    actions = Map(function(action, nodes) {
      list(nodes = nodes_inputs(nodes), attributes = attr(action, "attrs"))
    }, actions, replaced)
  )
}

# simfull gets only actions. Each is a whole DAG, with its attributes as further nodes.
observed_part <- function(action) {
  kept <- !sub("_[0-9]+$", "", names(action)) %in% attr(action, "attnames")
  structure(unclass(action)[kept], latent.v = attr(action, "latent.v"))
}

sim_inputs <- function(arguments, value) {
  actions <- arguments$actions
  if (is.character(actions)) actions <- attr(arguments$DAG, "actions")[actions]
  if (is.null(arguments$DAG)) {
    # The first action stands in for the observed DAG, so the others must undo what it sets.
    set <- lapply(actions, attr, "actnodes")
    if (!all(vapply(set, function(nodes) all(set[[1]] %in% nodes), NA))) stop("simfull on actions that set different nodes")
    stand_in <- observed_part(actions[[1]])
    for (name in set[[1]]) stand_in[[name]][c("distr", "dist_params")] <- list("rconst", list(const = "0"))
    arguments$DAG <- stand_in
  }
  arguments$DAG <- dag_inputs(arguments$DAG, actions)
  arguments$actions <- names(actions)
  arguments
}

sim_outputs <- function(value, arguments) {
  lapply(if (is.data.frame(value)) list(observed = value) else value, as_numbers)
}

target_inputs <- function(arguments, value) {
  if (!is.null(arguments[["data"]])) arguments$actions <- names(arguments$data)
  target <- attr(arguments$DAG, "target")
  if (is.null(arguments$actions)) arguments$actions <- names(attr(arguments$DAG, "actions"))
  model <- if (target$param_name == "MSM") target$params.MSM
  means <- target$params.E
  details <- if (is.null(model)) {
    list(param = paste0("`", trimws(means$interv_nms), "`", collapse = if (means$res_ratio) " / " else " - "))
  } else {
    list(formula = model$form, family = model$family, hazard = model$hazard)
  }
  c(sim_inputs(arguments, value), list(target = c(list(outcome = target$outnodes$gen_name, t = target$outnodes$t), details)))
}

target_outputs <- function(value, arguments) list(value = if (is.null(value$coef)) value$res else value$coef)

# A fully directed graph crosses as its model string, wherever it came from.
network_inputs <- function(arguments, value) {
  graph <- arguments[["x"]]
  if (inherits(graph, "bn") && bnlearn::directed(graph) && !isTRUE(arguments$wlbl)) {
    arguments$x <- list(model = bnlearn::modelstring(graph), nodes = bnlearn::nodes(graph))
  }
  arguments
}

network_outputs <- function(value, arguments) list(nodes = bnlearn::nodes(value), arcs = unname(bnlearn::amat(value)))

test_inputs <- function(arguments, value) {
  if (is.character(arguments$x)) return(arguments)
  given <- arguments[intersect(c("x", "y", "z"), names(arguments))]
  data <- if (is.data.frame(arguments$x)) arguments$x else do.call(data.frame, given)
  columns <- list(x = names(data)[1], y = names(data)[2], z = names(data)[-(1:2)], data = data)
  c(columns, arguments[!names(arguments) %in% names(columns)])
}

test_outputs <- function(value, arguments) {
  df <- if (is.null(value$parameter)) NA_real_ else value$parameter[["df"]]
  list(statistic = unname(value$statistic), df = df, p_value = unname(value$p.value))
}

strength_outputs <- function(value, arguments) {
  list(strength = value$strength, direction = value$direction, threshold = attr(value, "threshold"))
}

parameter_outputs <- function(value, arguments) {
  lapply(value, function(node) {
    if (!is.null(node$prob)) return(list(prob = as.vector(node$prob)))
    list(coefficients = as.vector(node$coefficients), sd = unname(node$sd))
  })
}
