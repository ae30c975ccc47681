# The marginal structural pipeline, composed of coxph, basehaz, multinom and survSplit on rows
# that are split at every outcome time. It needs nnet.R.

model_of <- function(response, ...) as.formula(paste(response, "~", paste(c(1, ...), collapse = "+")))

# Each row's relative risk, and the cumulative baseline hazard and its jumps as functions.
visit_process <- function(rows, ...) {
  formula <- model_of("Surv(start, stop, visit)", ...)
  environment(formula) <- environment()
  fit <- coxph(formula, rows, ties = "breslow", timefix = FALSE, iter.max = 50)
  curve <- suppressWarnings(basehaz(fit, centered = FALSE))
  risk <- if (length(coef(fit))) exp(predict(fit, type = "lp", reference = "zero")) else 1
  list(
    fit = fit,
    risk = rep_len(risk, nrow(rows)),
    cumulative = stepfun(curve$time, c(0, curve$hazard)),
    jump = function(time) diff(c(0, curve$hazard))[match(time, curve$time)]
  )
}

dose_probability <- function(rows, ...) {
  visits <- rows$visit == 1
  chosen <- factor(rows$new_dose[visits])
  x <- model.matrix(model_of("", ...), rows)[visits, , drop = FALSE]
  multinom_in_full(x, chosen)$probabilities[cbind(seq_along(chosen), as.integer(chosen))]
}

optimal <- function(w, xi) mean(w) + min(1, sqrt(xi / sum((w - mean(w))^2))) * (w - mean(w))

# One row for each subject and outcome time at which the subject is at risk.
weighted_risk_sets <- function(rows, confounders, baseline = NULL, latency = 0,
                               weighting = "stabilized", xi = 0.001, per_risk_set = FALSE,
                               dose_terms = NULL, as_published = FALSE,
                               outcomes = sort(unique(rows$stop[rows$event == 1])), ...) {
  observed <- visit_process(rows, baseline, confounders, "factor(dose)")
  experimental <- visit_process(rows, baseline)
  shared <- c(baseline, dose_terms, if (!as_published) "factor(dose)")
  visits <- rows$visit == 1
  intensity <- function(process) process$risk[visits] * process$jump(rows$stop[visits])
  at_visit <- by_dose <- numeric(nrow(rows))
  by_dose[visits] <- log(dose_probability(rows, shared) / dose_probability(rows, shared, confounders))
  at_visit[visits] <- log(intensity(experimental) / intensity(observed)) + by_dose[visits]

  rows$row <- seq_len(nrow(rows))
  split <- survSplit(Surv(start, stop, event) ~ ., rows, cut = outcomes)
  exposure_to <- function(process) {
    process$risk[split$row] * (process$cumulative(split$stop) - process$cumulative(split$start))
  }
  gain <- exposure_to(observed) - exposure_to(experimental) +
    at_visit[split$row] * (split$stop == rows$stop[split$row])
  split$w <- if (weighting == "none") 1 else exp(ave(gain, split$id, FUN = cumsum))
  split <- split[split$stop %in% outcomes, ]
  if (!is.null(split$at_risk)) split <- split[split$at_risk == 1, ]

  groups <- if (per_risk_set) match(split$stop, outcomes) else numeric(nrow(split))
  truncated <- function(w) pmin(w, max(optimal(quantile(w, 0:10 / 10), xi)))
  if (weighting == "truncated") split$w <- ave(split$w, groups, FUN = truncated)
  if (weighting == "projected") split$w <- ave(split$w, groups, FUN = function(w) optimal(w, xi))

  doses <- sort(unique(c(rows$dose, rows$new_dose)))[-1]
  own_rows <- split(rows$row, rows$id)
  own_pieces <- split(seq_len(nrow(split)), factor(split$id, names(own_rows)))
  for (dose in doses) {
    amount <- numeric(nrow(split))
    for (subject in seq_along(own_rows)) {
      at <- own_pieces[[subject]]
      for (row in own_rows[[subject]][rows$dose[own_rows[[subject]]] == dose]) {
        held <- pmin(split$stop[at] - latency, rows$stop[row]) - rows$start[row]
        amount[at] <- amount[at] + pmax(held, 0)
      }
    }
    split[[paste0("cumulative_", dose)]] <- amount
  }
  list(
    split = split, terms = c(baseline, paste0("cumulative_", doses)), visit_fit = observed$fit,
    dose_weight = exp(ave(by_dose, rows$id, FUN = cumsum))
  )
}

# The weights at the end of each row, and their spread at `times`, or at six even ones.
weight_paths <- function(rows, times = seq(min(rows$start), max(rows$stop), length.out = 7)[-1], ...) {
  sets <- weighted_risk_sets(rows, ..., outcomes = sort(unique(c(times, rows$stop))))
  split <- sets$split
  weight <- split$w[split$stop == rows$stop[split$row]]
  spread <- t(sapply(times, function(time) {
    w <- split$w[split$stop == time]
    c(time, length(w), sum(w)^2 / sum(w^2), mean(w), quantile(w, c(0, 0.05, 1:3 / 4, 0.95, 1)))
  }))
  list(
    ends = cbind(rows$id, rows$stop, weight / sets$dose_weight, sets$dose_weight, weight,
                 deparse.level = 0),
    spread = unname(spread),
    visit_model = unname(cbind(coef(sets$visit_fit), sqrt(diag(sets$visit_fit$var))))
  )
}

outcome_fit <- function(risk_sets) {
  formula <- model_of("Surv(start, stop, event)", risk_sets$terms)
  environment(formula) <- environment()
  split <- risk_sets$split
  fit <- coxph(formula, split, weights = w, cluster = id, ties = "breslow", timefix = FALSE)
  estimates <- unname(coef(fit))
  list(coefficients = estimates, std_error = sqrt(diag(fit$var)) + 0 * estimates)
}

# A number in place of the rows stands for so many subjects of the paper's scenario 2.
marginal_structural_fit <- function(rows, ...) {
  risk_sets <- weighted_risk_sets(if (is.numeric(rows)) paper_rows(rows, 1, 0.5, 3) else rows, ...)
  split <- risk_sets$split
  means <- as.vector(tapply(split$w, rank(split$stop, ties.method = "min"), mean))
  c(outcome_fit(risk_sets), list(mean_weights = means, mean_weight = mean(split$w)))
}

# For timing: the weights and split rows are kept from the first call with these rows.
outcome_fit_alone <- local({
  kept <- NULL
  function(rows, ...) {
    if (!identical(kept$rows, rows)) kept <<- list(rows = rows, sets = weighted_risk_sets(rows, ...))
    outcome_fit(kept$sets)
  }
})

simulate_histories <- function(n, eta, phi0, phi1, zeta, theta, tau, latency, max_visits, seed) {
  set.seed(seed)
  effects <- c(0, theta[seq_along(phi0) + 1])
  history_of <- function(id) {
    rows <- NULL
    now <- x <- dose <- visits <- 0
    while (now < tau && visits < max_visits) {
      onset <- (1 - x) * exp(zeta[1] + c(0, zeta[-1])[dose + 1])
      total <- onset + exp(eta[1] + eta[2] * x + c(0, eta[-(1:2)])[dose + 1])
      rows <- rbind(rows, c(id = id, start = now, stop = min(tau, now + rexp(1, total)), x = x,
                            dose = dose, visit = 0, new_dose = dose, event = 0))
      now <- rows[[nrow(rows), "stop"]]
      if (now == tau) break
      if (runif(1) < onset / total) {
        x <- 1
        next
      }
      odds <- c(1, exp(phi0 + phi1 * x))
      dose <- findInterval(runif(1), cumsum(odds) / sum(odds))
      held <- pmax(pmin(rows[, "stop"], now - latency) - rows[, "start"], 0)
      logit <- theta[1] + sum(effects[rows[, "dose"] + 1] * held) + theta[length(theta)] * x
      rows[nrow(rows), c("visit", "new_dose", "event")] <- c(1, dose, runif(1) < plogis(logit))
      visits <- visits + 1
    }
    rows
  }
  as.list(as.data.frame(do.call(rbind, lapply(seq_len(n), history_of))))
}

paper_rows <- function(n, by_x, by_dose, seed) {
  as.data.frame(simulate_histories(
    n, c(-3, by_x, by_dose, by_dose), c(0, 0), c(by_x, by_x), c(-1, 0.1, 0.1),
    c(0, -0.25, -0.5, 1), 6, 0, 100, seed
  ))
}

# One replicate of the paper's simulation, and a small sample of its experimental regime.
study_replicate <- function(scenario, seed) {
  fit <- function(weighting, rows) {
    outcome_fit(weighted_risk_sets(rows, "x", weighting = weighting, as_published = TRUE))
  }
  fits <- lapply(c("none", "stabilized", "truncated"), fit, paper_rows(200, scenario / 2, 0.5, seed))
  fits <- c(fits, list(fit("none", paper_rows(200, 0, 0, seed))))
  sapply(names(fits[[1]]), function(name) c(sapply(fits, `[[`, name)), simplify = FALSE)
}

# Optimal weights within groups, by their closed form.
grouped_weights <- function(weights, by, xi = 0.001, method = "projection") {
  truncated <- function(w) pmin(w, max(optimal(quantile(w, 0:10 / 10), xi)))
  projected <- function(w) optimal(w, xi)
  list(weights = ave(weights, by, FUN = if (method == "deciles") truncated else projected))
}
