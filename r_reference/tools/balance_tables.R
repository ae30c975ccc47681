# Tables of a weighted sample. Needs survey.R.

# MatchIt summarises any weights that stand in place of a match's.
weighted_balance <- function(formula, data, options) {
  made <- do.call(weigh, c(list(formula, data), options))
  estimand <- if (isTRUE(options$estimand %in% c("ATT", "ATC"))) options$estimand else "ATE"
  m <- MatchIt::matchit(as.formula(formula), data, method = NULL, distance = made$distance,
                        estimand = estimand, s.weights = options$s_weights, discard = made$weights == 0)
  m$weights[] <- made$weights
  m$info$method <- "weighting"
  s <- summary(m)
  sizes <- s$nn[rownames(s$nn) != "Unmatched", ]
  rownames(sizes) <- sub("Matched", "Weighted", rownames(sizes))
  data$.total <- made$weights * (if (is.null(m$s.weights)) 1 else m$s.weights)
  described <- describe_groups(data, all.vars(as.formula(formula))[-1], ".total")
  list(sum_all = s$sum.all, sum_matched = s$sum.matched, nn = sizes,
       smd = vapply(described, `[[`, 0, "smd", USE.NAMES = FALSE))
}

printed_table <- function(data, factors = NULL, s_weights = NULL, digits = 1) {
  variables <- setdiff(names(data), c("treat", "w", s_weights))
  data[factors] <- lapply(data[factors], factor)
  data$.before <- if (is.null(s_weights)) 1 else data[[s_weights]]
  data$.after <- data$.before * data$w
  shown <- function(x, places = digits) sprintf("%.*f", as.integer(places), x)
  levels_of <- function(x) if (is.numeric(x) && !all(x %in% c(0, 1, NA))) "" else levels(factor(x))
  levels <- lapply(data[variables], levels_of)
  once <- function(top, values) c(top, unlist(Map(function(v, l) c(v, rep("", length(l) - 1)), values, levels)))
  out <- list(Variable = once("n", variables), Level = c("", unlist(levels)))
  for (stage in c(".before", ".after")) {
    suffix <- if (stage == ".after") ", weighted" else ""
    described <- describe_groups(data, variables, stage)
    for (arm in c("control", "treated")) {
      weights <- data[[stage]][data$treat == (arm == "treated")]
      places <- if (all(weights == round(weights))) 0 else digits
      cells <- lapply(described, function(d) {
        if (is.null(d$count)) return(paste0(shown(d$mean[[arm]]), " (", shown(d$sd[[arm]]), ")"))
        paste0(shown(d$count[[arm]], places), " (", shown(100 * d$mean[[arm]]), ")")
      })
      out[[paste0(tools::toTitleCase(arm), suffix)]] <- c(shown(sum(weights), places), unlist(cells))
    }
    out[[paste0("SMD", suffix)]] <- once("", shown(sapply(described, `[[`, "smd"), 3))
  }
  gaps <- colSums(is.na(data[variables]))
  if (any(gaps > 0)) out$Missing <- once("0", as.character(gaps))
  lapply(out, unname)
}

printed_differences <- function(means, sds, proportions, counts1, counts0) {
  standardised <- function(m, variances) if (m[1] == m[2]) 0 else abs(diff(m)) / sqrt(mean(variances))
  used <- counts1 + counts0 > 0
  shares <- list(prop.table(counts1[used])[-1], prop.table(counts0[used])[-1])
  spread <- Reduce(`+`, lapply(shares, function(p) diag(p, length(p)) - outer(p, p))) / 2
  list(
    means = standardised(means, sds^2),
    proportions = standardised(proportions, proportions * (1 - proportions)),
    counts = sqrt(mahalanobis(shares[[1]], shares[[2]], spread))
  )
}
