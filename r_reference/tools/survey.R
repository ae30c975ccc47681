survey_design <- function(data, weights, cluster = NULL) {
  survey::svydesign(ids = if (is.null(cluster)) ~1 else ~cluster, weights = weights,
                    data = if (is.null(cluster)) data else cbind(data, cluster = cluster))
}

fit_on <- function(design, formula, family) {
  survey::svyglm(as.formula(formula), design, family = eval(str2lang(family)))
}

coefficient_table <- function(fit) {
  limits <- confint(fit)
  list(estimate = coef(fit), std_error = survey::SE(fit), conf_low = limits[, 1], df = fit$df.residual)
}

survey_glm <- function(formula, data, family, cluster = NULL) {
  clusters <- if (!is.null(cluster)) data[[cluster]]
  fit <- fit_on(survey_design(data, data$w, clusters), formula, family)
  c(coefficient_table(fit), n_dropped = length(fit$na.action))
}

# The weights from their definitions, on the scores of glm.
weigh <- function(formula, data, estimand = "ATE", link = "logit", stabilize = FALSE, trim = NULL,
                  discard = c(0, 1), s_weights = NULL, distance = NULL) {
  data$.sampled <- if (is.null(s_weights)) 1 else data[[s_weights]]
  fit <- glm(as.formula(formula), quasibinomial(link), data, weights = .sampled)
  e <- if (is.null(distance)) unname(fitted(fit)) else distance
  treated <- unname(fit$y == 1)
  if (identical(discard, "both")) discard <- c(max(tapply(e, treated, min)), min(tapply(e, treated, max)))
  w <- switch(estimand,
    ATE = ifelse(treated, 1 / e, 1 / (1 - e)),
    ATT = ifelse(treated, 1, e / (1 - e)),
    ATC = ifelse(treated, (1 - e) / e, 1),
    ATM = pmin(e, 1 - e) / ifelse(treated, e, 1 - e),
    ATO = ifelse(treated, 1 - e, e)
  )
  kept <- e >= discard[1] & e <= discard[2]
  share <- weighted.mean(treated[kept], data$.sampled[kept])
  if (stabilize) w <- w * ifelse(treated, share, 1 - share)
  untrimmed <- w
  if (!is.null(trim)) {
    free <- kept & switch(estimand, ATT = !treated, ATC = treated, TRUE)
    caps <- quantile(w[free], tail(c(0, trim), 2))
    w[free] <- pmin(pmax(w[free], caps[1]), caps[2])
  }
  total <- w * kept * data$.sampled
  list(weights = w * kept, ess = vapply(split(total, treated), MatchIt:::ESS, 0, USE.NAMES = FALSE),
       distance = e, n_trimmed = sum(w != untrimmed))
}

weigh_units <- function(formula, data, options) {
  do.call(weigh, c(list(formula, data), options))[c("weights", "ess", "n_trimmed")]
}

describe_groups <- function(data, variables, weights) {
  design <- survey_design(data, data[[weights]])
  arms <- list(control = design[data$treat == 0, ], treated = design[data$treat == 1, ])
  lapply(setNames(nm = variables), function(name) {
    x <- data[[name]]
    by_level <- !is.numeric(x) || all(x %in% c(0, 1, NA))
    term <- reformulate(if (by_level) sprintf("factor(%s, levels = %s)", name, deparse1(levels(factor(x)))) else name)
    each <- function(f) lapply(arms, function(arm) as.vector(f(term, arm, na.rm = TRUE)))
    means <- each(survey::svymean)
    gap <- means$treated - means$control
    if (!by_level) {
      variances <- each(survey::svyvar)
      smd <- abs(gap) / sqrt(mean(unlist(variances)))
      return(list(mean = means, sd = lapply(variances, sqrt), smd = smd))
    }
    spread <- Reduce(`+`, lapply(means, function(p) diag(p) - outer(p, p))) / 2
    free <- which(diag(spread) > 0)[-1]
    smd <- sqrt(sum(gap[free] * solve(spread[free, free], gap[free])))
    list(mean = means, count = each(survey::svytotal), smd = smd)
  })
}

# The sample as a frame with its weights and scores, and its sets where they are clusters.
adjusted_frame <- function(formula, data, matching, weighting) {
  if (is.null(matching)) {
    made <- do.call(weigh, c(list(formula, data), weighting))
    return(list(data = cbind(data, made[c("weights", "distance")]), estimand = weighting$estimand))
  }
  m <- do.call(MatchIt::matchit, c(list(as.formula(formula), data), matching))
  frame <- MatchIt::match_data(m, data = data)
  list(data = frame, estimand = m$estimand, sets = if (!is.null(m$match.matrix)) frame$subclass)
}

marginal_effects <- function(formula, data, outcome, family, matching = NULL, weighting = NULL,
                             adjust_for_score = FALSE) {
  sample <- adjusted_frame(formula, data, matching, weighting)
  frame <- sample$data
  if (adjust_for_score) outcome <- paste(outcome, "+ distance")
  fit <- fit_on(survey_design(frame, frame$weights, sample$sets), outcome, family)

  # The two standardised means with their covariance; survey then differentiates each contrast.
  target <- frame[switch(sample$estimand, ATT = frame$treat == 1, ATC = frame$treat == 0, TRUE), ]
  share <- target$weights / sum(target$weights)
  means <- lapply(c(EY1 = 1, EY0 = 0), function(value) {
    terms <- delete.response(terms(fit))
    x <- model.matrix(terms, transform(target, treat = value), xlev = fit$xlevels)
    offset <- model.offset(model.frame(terms, transform(target, treat = value)))
    eta <- drop(x %*% coef(fit)) + (if (is.null(offset)) 0 else offset)
    list(mean = sum(share * fit$family$linkinv(eta)), slope = colSums(share * fit$family$mu.eta(eta) * x))
  })
  slopes <- t(sapply(means, `[[`, "slope"))
  pair <- structure(sapply(means, `[[`, "mean"), var = slopes %*% vcov(fit) %*% t(slopes),
                    statistic = "mean", class = "svystat")
  contrasts <- expression(EY1 = EY1, EY0 = EY0, RD = EY1 - EY0, RR = log(EY1 / EY0),
                          OR = log(EY1 / (1 - EY1)) - log(EY0 / (1 - EY0)))
  if (fit$family$family != "quasibinomial") {
    contrasts <- contrasts[if (fit$family$family == "gaussian") 1:3 else 1:4]
    names(contrasts)[3] <- "MD"
  }
  effects <- survey::svycontrast(pair, lapply(contrasts, function(e) call("(", e)))

  frame$.scaled <- frame$weights / mean(frame$weights)
  plain <- glm(as.formula(outcome), fit$family, frame, weights = .scaled)
  clusters <- if (is.null(sample$sets)) seq_len(nrow(frame)) else as.integer(sample$sets)
  errors <- setNames(survey::SE(effects), names(contrasts))
  limit <- function(p) {
    value <- coef(effects) + qt(p, fit$df.residual) * errors
    if (length(value) == 5) value[1:3] <- pmin(pmax(value[1:3], c(0, 0, -1)), 1)
    replace(value, -(1:3), exp(value[-(1:3)]))
  }
  list(
    marginal = list(estimate = coef(effects), std_error = errors, conf_low = limit(0.025), conf_high = limit(0.975)),
    conditional = coefficient_table(fit),
    vcov_cl = list(std_error = sqrt(diag(sandwich::vcovCL(plain, cluster = clusters, type = "HC0"))))
  )
}

# The route that MatchIt's guide takes.
average_comparisons <- function(formula, data, outcome, family, matching = NULL, weighting = NULL,
                                adjust_for_score = FALSE) {
  sample <- adjusted_frame(formula, data, matching, weighting)
  frame <- sample$data
  fit <- fit_on(survey_design(frame, frame$weights, sample$sets), outcome, family)
  target <- frame[switch(sample$estimand, ATT = frame$treat == 1, ATC = frame$treat == 0, TRUE), ]
  found <- lapply(c(RD = "differenceavg", RR = "lnratioavg", OR = "lnoravg"), function(comparison) {
    marginaleffects::avg_comparisons(fit, variables = "treat", comparison = comparison,
                                     newdata = as.data.frame(target), wts = "weights")
  })
  list(estimate = sapply(found, `[[`, "estimate"), std_error = sapply(found, `[[`, "std.error"))
}
